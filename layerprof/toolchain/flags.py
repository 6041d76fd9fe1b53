"""Validates a config's compiler options, which may affect code generation and nothing else."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from layerprof.base.errors import InputError

ALLOWED_OPTION = re.compile(
    r"-(O.*|[fmW]\w.*|[DUILl].+|g[0-3]?|std=.+|-param=.+|pedantic.*|pthread|w)"
)
OPTIONS_WITH_ARGUMENT = ("-D", "-U", "-I", "-L", "-l", "--param")
# Patterns of forbidden options, each with the reason.
FORBIDDEN_OPTIONS = {
    r"-f(plugin|use-ld|use-linker|module|compare-debug|offload).*|-W[alp],.*": (
        "would run another program, or pass options to one"
    ),
    r"-f(dump|profile|test-coverage|stack-usage|callgraph|deps|save-opt|auto-profile).*"
    r"|-fopt-info.*=.*|-fdiagnostics-(format|add-output|set-output).*": (
        "would read or write files; `layerprof inspect` shows what the compiler did"
    ),
    r"-f(sanitize|instrument-functions|syntax-only|preprocessed|directives-only).*"
    r"|-f(lto|whole-program|no-openmp$|no-exceptions|no-rtti|no-pic|pie).*|-m(x?32|16)": (
        "would produce a library that layerprof cannot load or trace"
    ),
}
# Options that change floating-point results.
UNSAFE_MATH_OPTION = re.compile(
    r"-Ofast|-f(fast-math|unsafe-math-optimizations|associative-math|reciprocal-math"
    r"|no-trapping-math|finite-math-only|no-signed-zeros"
    r"|single-precision-constant|cx-limited-range)|-mrecip.*"
)


@dataclass(frozen=True)
class Flags:
    """Validated options, split between the compiler and the linker."""

    compile_options: tuple[str, ...] = ()
    link_options: tuple[str, ...] = ()

    def with_strict_math(self) -> "Flags":
        """Return these flags without the options that change floating-point results."""
        options = ("-O3" if option == "-Ofast" else option for option in self.compile_options)
        strict_options = (option for option in options if not UNSAFE_MATH_OPTION.fullmatch(option))
        return Flags(tuple(strict_options), self.link_options)


def parse_flags(text: str, base_directory: Path) -> Flags:
    """Parse a config's `flags`, whose paths are relative to `base_directory`. Raises InputError.

    Only -L and -l reach the linker. Given -ffast-math, it would add startup code that flushes
    denormals to zero in the whole process.
    """
    compile_options: list[str] = []
    link_options: list[str] = []
    for option in split_options(text):
        for pattern, reason in FORBIDDEN_OPTIONS.items():
            if re.fullmatch(pattern, option, re.IGNORECASE if option.startswith("-f") else 0):
                raise _make_flags_error(text, f"{option} {reason}")
        if not ALLOWED_OPTION.fullmatch(option):
            raise _make_flags_error(
                text,
                f"{option} is not an option for code generation; those begin with -O, -f, -m, -W, "
                "-g, -D, -U, -I, -L, -l, -std or --param",
            )
        if option.startswith(("-I", "-L")):
            option = option[:2] + str(base_directory / Path(option[2:]).expanduser())
        if option.startswith("-L"):
            link_options += ["-Xlinker", f"-rpath={option[2:]}"]
        (link_options if option.startswith(("-L", "-l")) else compile_options).append(option)
    return Flags(tuple(compile_options), tuple(link_options))


def split_options(text: str) -> list[str]:
    """Split `text` and join each option with its argument, so `-D N=4` becomes `-DN=4`."""
    try:
        tokens = iter(shlex.split(text))
    except ValueError:
        raise _make_flags_error(text, "a quote is not closed, or it ends in a backslash") from None
    options = []
    for option in tokens:
        if option in OPTIONS_WITH_ARGUMENT:
            if not (argument := next(tokens, "")):
                raise _make_flags_error(text, f"{option} needs a value")
            option += f"={argument}" if option == "--param" else argument
        options.append(option)
    return options


def _make_flags_error(text: str, reason: str) -> InputError:
    return InputError(f"flags = {text!r} is not valid: {reason}")
