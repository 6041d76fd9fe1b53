"""Locates GCC and its binutils, and runs external commands."""

import functools
import logging
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from layerprof.base import native
from layerprof.base.errors import InputError, LayerprofError
from layerprof.base.log import log_duration

TIMEOUT_SECONDS = 600

CommandResult = subprocess.CompletedProcess[str]

logger = logging.getLogger(__name__)


def find_compiler() -> tuple[str, ...]:
    """Return the command of the default GCC, which may have arguments, as in CXX="ccache g++".

    Raises InputError if the compiler is missing or is not GCC.
    """
    name = os.environ.get("CXX", "").strip() or "g++"
    try:
        program, *arguments = [name] if shutil.which(name) else shlex.split(name)
    except ValueError:
        raise InputError(f"CXX={name} has an unclosed quote") from None
    if not (path := shutil.which(program)):
        raise InputError(
            f"kernels and flags need a compiler, and {name} was not found. Install g++ (Debian, "
            "Ubuntu) or gxx (conda-forge), or set CXX to the path of a g++"
        )
    command = (str(Path(path).absolute()), *arguments)
    if not is_gcc(command):
        raise InputError(
            f"the compiler {name} is not GCC, whose OpenMP runtime and access hooks layerprof "
            "needs. Set CXX to a g++; a config's `compiler` can name Clang"
        )
    return command


@functools.cache
def is_gcc(command: tuple[str, ...]) -> bool:
    """Return whether `command` runs a GCC driver."""
    return "COLLECT_GCC=" in run_command([*command, "-v"]).stderr


def run_binutils(name: str, *arguments: str | Path, stdin: str = "") -> str:
    """Run the binutils program `name`, such as objdump, and return its standard output."""
    process = run_command([find_binutils(name), *arguments], stdin=stdin)
    if process.returncode != 0:
        raise LayerprofError(f"{name} exited with status {process.returncode}: {process.stderr}")
    return process.stdout


def find_binutils(name: str) -> str:
    """Return the path of the binutils program `name` that the default compiler uses."""
    return _query_program_path(find_compiler(), name)


@functools.cache
def _query_program_path(compiler: tuple[str, ...], name: str) -> str:
    """Ask the compiler, because conda-forge's binutils have prefixed names on the PATH."""
    if path := shutil.which(run_command([*compiler, f"-print-prog-name={name}"]).stdout.strip()):
        return path
    raise InputError(f"kernels and flags need {name}; install binutils")


def run_command(command: Sequence[str | Path], stdin: str = "") -> CommandResult:
    """Run `command`, capture its output, and log its duration. The exit status is not checked.

    A supervisor process terminates the command and its children if this process is killed.
    """
    try:
        with log_duration(logger, "command %s", shlex.join(map(str, command))):
            return subprocess.run(
                [native.get_directory() / "layerprof-supervisor", *command],
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                errors="surrogateescape",
                env=os.environ | {"LANGUAGE": "en"},  # callers parse the diagnostics
                timeout=TIMEOUT_SECONDS,
            )
    except subprocess.TimeoutExpired:
        raise LayerprofError(f"{command[0]} did not finish within {TIMEOUT_SECONDS} s") from None
