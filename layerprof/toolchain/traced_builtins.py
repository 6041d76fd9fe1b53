"""A header for traced builds, which redefines the GCC builtins whose accesses would go unnoticed.

GCC expands a short `__builtin_memcpy` in place after the sanitizer's pass, and -fno-builtin does
not apply to that spelling, which libstdc++ uses. It can also fold the load of an uninstrumented
intrinsic into an arithmetic instruction, where uninstrumented.py would not find it.
"""

import functools
import re
from pathlib import Path

from layerprof.toolchain import cache, gcc

# The builtins that return a vector from memory.
LOAD_BUILTIN = re.compile(
    r"__builtin_ia32_(?!loadiwkey|tile)"
    r"(?:\w*(?:load|lddqu)\w*|vbroadcast(?:ss|ss256|sd256|f128_p[sd]256))\b"
)
# The result and parameter types of the functions that must remain calls.
MEMORY_FUNCTIONS = {
    "memcpy": ("void*", "void*, const void*"),
    "memmove": ("void*", "void*, const void*"),
    "memset": ("void*", "void*, int"),
    "memcmp": ("int", "const void*, const void*"),
}
MEMORY_FUNCTION_TEMPLATE = """
LAYERPROF_EXTERN {result} __layerprof_{name}({parameters}, __SIZE_TYPE__) __asm__("{name}")
    __attribute__((__nothrow__));
#define __builtin_{name} __layerprof_{name}"""
# A macro is not expanded inside itself. The empty asm forces the loaded value into a register.
LOAD_TEMPLATE = "\n#define {name}(...) LAYERPROF_IN_REGISTER({name}(__VA_ARGS__))"
PROLOGUE = """#ifndef LAYERPROF_EXTERN
#pragma GCC system_header
#ifdef __cplusplus
#define LAYERPROF_EXTERN extern "C"
#else
#define LAYERPROF_EXTERN extern
#endif
#define LAYERPROF_IN_REGISTER(...) (__extension__({ \\
  __typeof__(__VA_ARGS__) __layerprof_value = __VA_ARGS__; \\
  __asm__("" : "+v"(__layerprof_value)); \\
  __layerprof_value; }))"""


def write_header() -> Path:
    """Return the header's path in the kernel cache, where its name is a digest of its text."""
    text = _format_header(gcc.find_compiler())
    path = cache.get_directory() / f"{cache.compute_digest([], text)}.h"
    return path if cache.touch_entry(path) else cache.write_entry(path, text)


@functools.cache
def _format_header(compiler: tuple[str, ...]) -> str:
    directory = Path(gcc.run_command([*compiler, "-print-file-name=include"]).stdout.strip())
    loads = {
        name
        for header in directory.glob("*intrin.h")
        for name in LOAD_BUILTIN.findall(header.read_text("latin-1"))
    }
    definitions = [
        MEMORY_FUNCTION_TEMPLATE.format(name=name, result=result, parameters=parameters)
        for name, (result, parameters) in MEMORY_FUNCTIONS.items()
    ]
    definitions += [LOAD_TEMPLATE.format(name=name) for name in sorted(loads)]
    return "".join([PROLOGUE, *definitions, "\n#endif\n"])
