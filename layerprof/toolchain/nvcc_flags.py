"""Validates a config's `nvcc_flags`, and selects the options of `flags` that nvcc also takes."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from layerprof.base.errors import InputError
from layerprof.toolchain.flags import Flags, parse_flags, split_options

SHARED_PREFIXES = ("-D", "-U", "-I", "-L", "-l")  # these mean the same to GCC and to nvcc
_ARCHITECTURE = r"(?:sm|compute)_\d+[af]?"
_PTXAS_OPTION = (
    r"-v|--verbose|-O[0-3]|(?:-dlcm|-flcm|-dscm|-fscm)=[a-z]{2}|--?maxrregcount=\d+"
    r"|-warn-spills|--warn-on-spills|-warn-lmem-usage|--warn-on-local-memory-usage"
    r"|--register-usage-level=\d+|--allow-expensive-optimizations=(?:true|false)"
)
# Options that take a value, by short name, with their long name and the pattern of the value.
# nvcc passes values to a shell, so no pattern matches a metacharacter.
VALUE_OPTIONS = {
    "arch": ("gpu-architecture", rf"{_ARCHITECTURE}|native"),
    "code": ("gpu-code", rf"{_ARCHITECTURE}(?:,{_ARCHITECTURE})*"),
    "gencode": ("generate-code", rf"arch={_ARCHITECTURE},code={_ARCHITECTURE}"),
    "std": ("std", r"c\+\+2\d"),
    "maxrregcount": ("maxrregcount", r"\d+"),
    "default-stream": ("default-stream", r"legacy|null|per-thread"),
    "diag-suppress": ("diag-suppress", r"\d+(?:,\d+)*"),
    "Werror": ("Werror", r"[a-z,-]+"),
    "Xptxas": ("ptxas-options", rf"(?:{_PTXAS_OPTION})(?:,(?:{_PTXAS_OPTION}))*"),
    "Xcompiler": ("compiler-options", r"[\w=.,+-]+"),
    **{name: (name, "true|false") for name in ("fmad", "ftz", "prec-div", "prec-sqrt")},
}
SWITCHES = {
    "G": "device-debug",
    "g": "debug",
    "w": "disable-warnings",
    "lineinfo": "generate-line-info",
    "res-usage": "resource-usage",
    **{
        name: name
        for name in (
            *("O0", "O1", "O2", "O3", "use_fast_math", "restrict", "extra-device-vectorization"),
            *("expt-relaxed-constexpr", "extended-lambda", "expt-extended-lambda"),
        )
    },
}
SHORT_NAMES = {
    **{long_name: name for name, (long_name, _) in VALUE_OPTIONS.items()},
    **{long_name: name for name, long_name in SWITCHES.items()},
}


def parse_nvcc_flags(text: str, base_directory: Path) -> Flags:
    """Parse one value of `nvcc_flags` into options with short names. Raises InputError."""
    try:
        options = list(_normalize_options(iter(shlex.split(text)), base_directory))
        shared_options = [option for option in options if _is_shared(option)]
        shared = parse_flags(shlex.join(shared_options), base_directory)
    except (ValueError, InputError) as error:
        raise InputError(f"nvcc_flags = {text!r} is not valid: {error}") from None
    nvcc_options = (option for option in options if not _is_shared(option))
    return Flags((*nvcc_options, *shared.compile_options), shared.link_options)


def list_shared_options(flags: str) -> tuple[str, ...]:
    """Return the options of a value of `flags` that apply to a .cu file."""
    return tuple(filter(_is_shared, split_options(flags)))


def list_host_only_options(flags: str) -> tuple[str, ...]:
    """Return the options of a value of `flags` that do not apply to a .cu file."""
    return tuple(option for option in split_options(flags) if not _is_shared(option))


def _is_shared(option: str) -> bool:
    return option.startswith(SHARED_PREFIXES) and option != "-lineinfo"


def _normalize_options(tokens: Iterator[str], base_directory: Path) -> Iterator[str]:
    """Yield each option with its value as one string. Raises ValueError and InputError."""
    for token in tokens:
        if _is_shared(token):
            yield token + (next(tokens, "") if token in SHARED_PREFIXES else "")
            continue
        spelling, has_value, value = token.partition("=")
        name = spelling.lstrip("-") if spelling.startswith("-") else ""
        name = SHORT_NAMES.get(name, name)
        if name in SWITCHES and not has_value:
            yield f"-{name}"
        elif name in VALUE_OPTIONS:
            value = value if has_value else next(tokens, "")
            if not re.fullmatch(VALUE_OPTIONS[name][1], value, re.ASCII):
                raise ValueError(f"{value!r} is not a supported value of {spelling}")
            if name == "Xcompiler":
                parse_flags(value.replace(",", " "), base_directory)
            yield f"-{name}={value}"
        else:
            choices = (*SHARED_PREFIXES, *(f"-{name}" for name in (*VALUE_OPTIONS, *SWITCHES)))
            raise ValueError(f"{token} is not supported; the options are {', '.join(choices)}")
