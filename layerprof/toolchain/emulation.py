"""Finds machine code whose results would change under Valgrind."""

import functools
import re
from pathlib import Path

from layerprof.toolchain import gcc

MAX_FILE_BYTES = 2**24  # disassembling takes about a second per megabyte of code
# These use the features below only at their caller's request, which the caller's code shows.
SYSTEM_LIBRARY = re.compile(
    r"(ld-linux.*|linux-vdso|libobserver.*|lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\+\+|gfortran"
    r"|quadmath|gomp|omp))\.so"
)
# The same libraries in a static executable: reserved names other than those of C++ and of Fortran's
# modules, the standard library of C++, and the local functions of glibc and libgomp.
SYSTEM_FUNCTION = re.compile(
    r"_(?!Z|.*_MOD_)|_ZN?K?St|(handle_(intel|amd|zhaoxin|hygon)|intel_check_word|update_active"
    r"|get_(common|extended)_(indices|cache_info)|init_cpu_features|printf_positional"
    r"|initialize_env)\b"
)
FUNCTION_LABEL = re.compile(r"^[0-9a-f]+ <(.*)>:$", re.MULTILINE)
# Each feature that Valgrind emulates inexactly, and its mnemonics and symbols in a disassembly.
INEXACT_FEATURES = {
    "x87 instructions (long double)": r"\tf(ld|stp|ild)[tlsq]* ",
    "a floating-point mode of its own": r"\t(v?ldmxcsr|msr\s+fpcr)|<fe(setround|setenv|enableexc)",
    "approximate reciprocals": r"\tv?(rcp|rsqrt)[ps]s ",
    "code that it selects by processor": r"\tcpuid",
}


def is_static_executable(path: Path) -> bool:
    """Return whether `path` is an ELF executable that names no dynamic loader."""
    process = gcc.run_command(["objdump", "--private-headers", path])
    return process.returncode == 0 and not re.search(r"^ *(INTERP|NEEDED) ", process.stdout, re.M)


def find_inexact_feature(module: Path) -> str | None:
    """Describe what Valgrind would compute differently in an executable or library, if anything."""
    if SYSTEM_LIBRARY.match(module.name):
        return None
    if not module.is_file() or module.stat().st_size > MAX_FILE_BYTES:
        return "code that cannot be checked"
    return _scan_disassembly(module, module.stat().st_mtime_ns)


@functools.cache
def _scan_disassembly(module: Path, _modification_time: int) -> str | None:
    process = gcc.run_command(["objdump", "--disassemble", "--no-show-raw-insn", module])
    if process.returncode != 0:
        return "code that cannot be checked"
    code = process.stdout
    if is_static_executable(module):
        _, *parts = FUNCTION_LABEL.split(code)
        functions = zip(parts[::2], parts[1::2], strict=True)
        code = "".join(body for name, body in functions if not SYSTEM_FUNCTION.match(name))
    features = INEXACT_FEATURES.items()
    return next((name for name, pattern in features if re.search(pattern, code)), None)
