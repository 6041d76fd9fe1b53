"""The compiler drivers that a config can name, and the options that each accepts by language."""

import functools
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from layerprof.base.errors import InputError
from layerprof.toolchain import gcc

CXX_COMPILER_NAME = re.compile(r".*\+\+(-[\d.]+)?")
# GCC's warning about an option that belongs to the other language.
WRONG_LANGUAGE_WARNING = re.compile(
    r"['\u2018](-\S+)['\u2019] is (?:valid for \S+ but not|not valid) for "
)


@dataclass(frozen=True)
class Driver:
    """The command that runs GCC or Clang."""

    command: tuple[str, ...]
    is_clang: bool = False

    @property
    def default_options(self) -> tuple[str, ...]:
        """The options that every compilation with this driver gets."""
        if self.is_clang:
            # A fixed compilation directory keeps the working directory out of cache keys.
            return ("-ferror-limit=10", "-fdebug-compilation-dir=/")
        return ("-fmax-errors=10",)

    def get_version(self) -> str:
        """Return the first line that --version prints."""
        return gcc.run_command([*self.command, "--version"]).stdout.partition("\n")[0]

    def filter_options(self, options: Sequence[str], language: str) -> list[str]:
        """Return the `options` that apply to `language`; a config's flags serve both C and C++."""
        is_c = language == "c"
        options = [
            option
            for option in options
            if not option.startswith("-std=") or ("++" in option) != is_c
        ]
        if self.is_clang:  # Clang accepts -std=c++23 only from version 17
            options = [option.replace("-std=c++23", "-std=c++2b") for option in options]
        rejected = _find_rejected_options(self.command, tuple(options), language) if options else ()
        return [option for option in options if option not in rejected]


def find_driver(name: str, base_directory: Path) -> Driver:
    """Resolve a config's `compiler`. Raises InputError.

    An empty `name` selects the default GCC. A path is relative to `base_directory`.
    """
    if not name:
        return Driver(gcc.find_compiler())
    if not CXX_COMPILER_NAME.fullmatch(name):
        raise InputError(
            f"compiler = {name!r} is not valid; name a C++ compiler, such as g++, g++-16 or "
            "clang++. It compiles .c files too, and options go in `flags`"
        )
    path = shutil.which(base_directory / Path(name).expanduser() if "/" in name else name)
    if not path:
        raise InputError(f"compiler = {name!r} was not found; install it, or give its path")
    command = (str(Path(path).absolute()),)
    if gcc.is_gcc(command):
        return Driver(command)
    if not _is_clang(command):
        raise InputError(f"compiler = {name!r} is neither GCC nor Clang")
    return Driver(command, is_clang=True)


@functools.cache
def _is_clang(command: tuple[str, ...]) -> bool:
    return "clang version" in gcc.run_command([*command, "-v"]).stderr


@functools.cache
def _find_rejected_options(
    command: tuple[str, ...], options: tuple[str, ...], language: str
) -> list[str]:
    process = gcc.run_command([*command, *options, "-E", "-x", language, "-"])
    return WRONG_LANGUAGE_WARNING.findall(process.stderr)
