"""Marks the code that accesses memory without a compiler-inserted hook for the tracer.

The assembly of a traced build gets a guard section, which the tracer makes non-executable during a
call (harness/tracer/uninstrumented_code.hpp). Before each uninstrumented instruction, the code
jumps into that section and back, which changes no register or flag. Calls of system functions that
are neither hooked nor harmless go through a stub in that section. linker.py places the code of
object files and archives after it.
"""

import functools
import linecache
import platform
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from layerprof.base import native
from layerprof.store.notes import Note, Reason
from layerprof.toolchain import gcc

IS_X86 = platform.machine() == "x86_64"
JUMP, PLT_SUFFIX, PAGE_BITS = ("jmp", "@PLT", 12) if IS_X86 else ("b", "", 16)
START_SYMBOL = "layerprof_uninstrumented"
SYMBOL_PREFIX = f"{START_SYMBOL}."

ACCESS_DESCRIPTIONS = {
    "gather": "gather and scatter instructions",
    "streaming": "streaming loads and stores",
    "masked": "masked loads and stores",
    "intrinsic": "the accesses of intrinsics such as _mm256_broadcast_ss",
    "vector": "NEON and SVE loads and stores",
    "assembly": "the accesses of inline assembly",
}
MEMORY_OPERAND = r"\([^)]*%|\["  # in AT&T syntax, or in Intel and Arm syntax
# The group names are keys of ACCESS_DESCRIPTIONS.
UNINSTRUMENTED_INSTRUCTION = re.compile(
    r"\t(?:(?P<gather>vp?(?:gather|scatter)(?!pf))"
    r"|(?P<streaming>v?movnt|movdir|(?:ld|st)np\t)"
    rf"|(?P<masked>v?p?maskmov|\w+\t(?=.*(?:{MEMORY_OPERAND})).*\{{%?k[1-7])"
    r"|(?P<vector>(?:ld|st)(?:ff|nf|nt)?[1-4]\w*\t))"
)
# These builtins compile to ordinary instructions, so only their line in GCC's header shows them.
UNINSTRUMENTED_BUILTIN = re.compile(
    r"__builtin_ia32_(\w*(load|store|lddqu|mem_mask)|vbroadcast(ss|ss256|sd256|f128_p[sd]256)\b)"
)
VECTOR_ACCESS = re.compile(rf"\t(?=.*[xyz]mm\d).*(?:{MEMORY_OPERAND})")
INTRINSICS_HEADER = re.compile(r'\t\.file (\d+) "(.*intrin\.h)"')
# Operands of register spills and constants, which never have hooks and need none.
SPILL_OR_CONSTANT = re.compile(r"[(\[]%?rsp\b|\[sp\b|\.LC\d")
SPILL_OR_CONSTANT_WITH_FRAME_POINTER = re.compile(rf"{SPILL_OR_CONSTANT.pattern}|[(\[]%?rbp\b")
FRAME_POINTER_DIRECTIVES = (".cfi_def_cfa_register 6", ".cfi_def_cfa 6,", ".cfi_escape 0x10,0x6,")

INLINE_ASSEMBLY = re.compile(r"^(\s*#APP\n.*?^\s*#NO_APP\n)", re.MULTILINE | re.DOTALL)
ASM_STATEMENT = re.compile(r'^(?:#|//) \d+ ".*" 1\n(?s:.*?)^(?:#|//) 0 "" 2\n', re.MULTILINE)
NON_ACCESS = re.compile(r"(?:^|;)\s*(?:#|//|lea|prefetch|prfm|nop)[^;\n]*", re.MULTILINE)
POSSIBLE_ACCESS = re.compile(
    rf"{MEMORY_OPERAND}|%[fg]s:"
    r"|\b(?:(?:movs|stos|lods|scas|cmps)[bwlq]?|maskmov\w+|clzero|syscall|svc)\b"
    r"|\b(?:call|blr?)\b|\.(?:byte|inst)\b"
)

SYMBOL = r"(?<![\w.$%@])[A-Za-z_][\w.$]*"
LABEL = re.compile(rf"(?:^|;)\s*({SYMBOL}):|^\t\.(?:set|comm)\t({SYMBOL})", re.MULTILINE)
EXPORT = re.compile(rf"^\t\.globl\t({SYMBOL})$", re.MULTILINE)
MNEMONIC_AND_OPERANDS = re.compile(r"(\t(?:[a-z]\w*|\.quad|\.xword|\.weakref)\s)(.*\n)")

# libm and libgcc are not listed, because all of their functions are harmless.
SYSTEM_LIBRARIES = ("libc.so.6", "libstdc++.so.6", "libgomp.so.1")
# Functions that access none of a kernel's data, or only a few bytes of its stack.
HARMLESS_FUNCTION = re.compile(
    r"""
    # OpenMP, except for its allocators and target functions
      (GOMP|omp)_(?!.*(alloc|free|target)).*
    # arithmetic
    | (ldexp|frexp|modf|scalbn|copysign|_*finite|_*isnan|_*isinf)[fl]? | l*(abs|div) | ffsl*
    | to(lower|upper) | is(al(num|pha)|x?digit|space|lower|upper|punct|print) | __ctype_\w+_loc
    | _ZNKSt8__detail20_Prime_rehash_policy.* | _ZN14__gnu_parallel9_Settings3getEv
    # clocks and system queries
    | clock(_gettime|_getres)? | time | gettimeofday | getrusage | _ZNSt6chrono.*3nowEv
    | sched_(yield|getcpu|getaffinity) | __sched_cpucount | get(pid|tid|pagesize|env|_nprocs)
    | sysconf | madvise | pthread_(self|equal) | _ZNSt6thread20hardware_concurrencyEv
    # printing
    | (__)?v?f?printf(_chk)? | f?put(s|c|char) | fwrite | fflush | perror
    | _ZNSo.* | _ZSt(16__ostream_insert|4endl|5flush|lsISt11char_traits).*
    | _ZNKSt5ctypeIcE13_M_widen_initEv | _ZNSt9basic_iosIc.*5clear.* | _ZNSt8ios_base4Init.*
    # exceptions, failures and the language's runtime
    | __cxa_.* | __gxx_.* | __dynamic_cast | __errno_location | __once_proxy
    | _ZSt\d+(__throw_|__glibcxx_assert|terminate|uncaught_|current_exc|rethrow_exc).*
    | _ZNK?St\d+(\w*exception|bad_|\w+_error|invalid_argument|out_of_range).* | _ZNSaIcE.*
    | abort | _?exit | raise | __assert_fail | __stack_chk_fail
    # construction and destruction of synchronization objects
    | (pthread_[a-z]+|sem)_(init|destroy) | pthread_(mutex|rwlock)attr_.*
    | _ZNSt18condition_variable[CD].* | _ZNSt8__detail11__wait_args19_M_setup_proxy_wait.*
    """,
    re.VERBOSE,
)
THREAD_CREATION = re.compile(r"pthread_create|thrd_create|_ZNSt6thread15_M_start_thread.*")


def mark_files(assemblies: list[str]) -> list[str]:
    """Apply `mark_file` to the assembly texts of one library, which are in link order."""
    return [
        mark_file(assembly, [*assemblies[:index], *assemblies[index + 1 :]], index)
        for index, assembly in enumerate(assemblies)
    ]


def mark_file(assembly: str, other_assemblies: Sequence[str] = (), file_index: int = 0) -> str:
    """Return `assembly` with a guard section that all its uninstrumented accesses pass through."""
    parts = INLINE_ASSEMBLY.split(assembly)
    generated_code, inline_code = "".join(parts[::2]), "".join(parts[1::2])
    # Another file may define a function in inline assembly, or one with a libc function's name.
    exported_symbols = set()
    for other in other_assemblies:
        inline_code += "".join(INLINE_ASSEMBLY.findall(other))
        exported_symbols.update(EXPORT.findall(INLINE_ASSEMBLY.sub("", other)))
    functions = _find_uninstrumented_functions(generated_code, inline_code) - exported_symbols
    section = _GuardSection(functions, file_index)
    marked_parts = (
        section.mark_inline_code(part) if index % 2 else "".join(section.mark_generated_code(part))
        for index, part in enumerate(parts)
    )
    return "".join(marked_parts) + section.format_assembly()


def make_stop_note(library: str, symbol: str) -> Note:
    """Return the note for a trace that stopped at the uninstrumented `symbol` of `library`."""
    name = re.sub(rf"^{re.escape(SYMBOL_PREFIX)}\d+\.", "", symbol)
    is_guard_symbol = symbol.startswith(SYMBOL_PREFIX)
    if is_guard_symbol and name in ACCESS_DESCRIPTIONS:
        return Reason.UNSEEN_ACCESSES.make_note(accesses=ACCESS_DESCRIPTIONS[name])
    if THREAD_CREATION.fullmatch(name):
        return Reason.NOT_FOLLOWED.make_note(construct="threads that are not OpenMP's")
    scopes = [gcc.run_binutils("c++filt", "--no-params", name).strip()] if name else []
    if not is_guard_symbol:
        is_kernel_library = re.fullmatch(r"[0-9a-f]{32}", Path(library).stem)
        scopes.append("a static library or an object" if is_kernel_library else Path(library).name)
    return Reason.UNSEEN_ACCESSES.make_note(accesses=f"the accesses of {' in '.join(scopes)}")


class _GuardSection:
    """Builds one file's part of the guard section, and inserts the jumps into it."""

    def __init__(self, functions: set[str], file_index: int) -> None:
        self._functions = functions
        self._is_first_file = file_index == 0
        self._symbol_prefix = f"{SYMBOL_PREFIX}{file_index}."
        self._trampolines: defaultdict[str, list[str]] = defaultdict(list)  # by kind of access
        self._exempt_operand = SPILL_OR_CONSTANT
        self._intrinsics_headers: dict[str, str] = {}  # by their file number in .loc directives
        self._is_in_builtin = False

    def mark_generated_code(self, code: str) -> Iterator[str]:
        for line in code.splitlines(keepends=True):
            if line.startswith("\t."):
                self._read_directive(line)
            elif kind := self._classify_access(line):
                yield self._add_trampoline(kind)
            if self._functions and (match := MNEMONIC_AND_OPERANDS.fullmatch(line)):
                yield match[1] + re.sub(SYMBOL, self._redirect_to_stub, match[2])
            else:
                yield line

    def mark_inline_code(self, code: str) -> str:
        def mark_statement(statement: re.Match[str]) -> str:
            may_access_memory = POSSIBLE_ACCESS.search(NON_ACCESS.sub("", statement[0]))
            return (self._add_trampoline("assembly") if may_access_memory else "") + statement[0]

        return ASM_STATEMENT.sub(mark_statement, code)

    def format_assembly(self) -> str:
        bodies = {name: f"\t{JUMP} {name}{PLT_SUFFIX}\n" for name in sorted(self._functions)}
        bodies |= {kind: "".join(trampolines) for kind, trampolines in self._trampolines.items()}
        symbols = {self._symbol_prefix + name: body for name, body in bodies.items()}
        header = f'\t.section .text.{START_SYMBOL},"ax",%progbits\n'
        if self._is_first_file:
            header += f"\t.p2align {PAGE_BITS}\n"
            symbols = {START_SYMBOL: "\tnop\n"} | symbols
        return header + "".join(
            f"\t.globl {name}\n\t.type {name},%function\n{name}:\n{body}\t.size {name},.-{name}\n"
            for name, body in symbols.items()
        )

    def _read_directive(self, line: str) -> None:
        if line.startswith("\t.cfi_startproc"):
            self._exempt_operand = SPILL_OR_CONSTANT
        elif line.startswith(FRAME_POINTER_DIRECTIVES, 1):
            self._exempt_operand = SPILL_OR_CONSTANT_WITH_FRAME_POINTER
        elif match := INTRINSICS_HEADER.match(line):
            self._intrinsics_headers[match[1]] = match[2]
        elif line.startswith("\t.loc "):
            _, file_number, line_number, *_ = line.split()
            header = self._intrinsics_headers.get(file_number, "")
            source_line = linecache.getline(header, int(line_number))
            self._is_in_builtin = bool(UNINSTRUMENTED_BUILTIN.search(source_line))

    def _classify_access(self, line: str) -> str | None:
        """Return the key of ACCESS_DESCRIPTIONS if `line` is an uninstrumented access."""
        if match := UNINSTRUMENTED_INSTRUCTION.match(line):
            kind = match.lastgroup
        elif self._is_in_builtin and VECTOR_ACCESS.match(line):
            kind = "intrinsic"
        else:
            return None
        return None if self._exempt_operand.search(line) else kind

    def _add_trampoline(self, kind: str) -> str:
        """Add a trampoline to the section, and return the code that jumps through it."""
        label = f".Luninstrumented_{kind}{len(self._trampolines[kind])}"
        self._trampolines[kind].append(f"{label}:\n\t{JUMP} {label}_back\n")
        return f"\t{JUMP} {label}\n{label}_back:\n"

    def _redirect_to_stub(self, symbol: re.Match[str]) -> str:
        return self._symbol_prefix + symbol[0] if symbol[0] in self._functions else symbol[0]


def _find_uninstrumented_functions(generated_code: str, inline_code: str) -> set[str]:
    """Return the referenced functions that are in a system library or in inline assembly."""
    operands = "".join(match[2] for match in MNEMONIC_AND_OPERANDS.finditer(generated_code))
    referenced_symbols = set(re.findall(SYMBOL, operands))
    inline_functions = {
        name
        for name in _find_labels(inline_code) & referenced_symbols
        if re.search(rf"\t(call|jmp|bl?)\t\*?{re.escape(name)}\b", generated_code)
        or re.search(rf"\.type\s+{re.escape(name)}\s*,\s*.function", inline_code)
    }
    system_functions = referenced_symbols & _list_unhooked_system_functions(gcc.find_compiler())
    return inline_functions | (system_functions - _find_labels(generated_code))


def _find_labels(code: str) -> set[str]:
    return {label or alias for label, alias in LABEL.findall(code)}


@functools.cache
def _list_unhooked_system_functions(compiler: tuple[str, ...]) -> set[str]:
    """Return the functions of SYSTEM_LIBRARIES that are neither hooked nor harmless."""
    paths = [
        gcc.run_command([*compiler, f"-print-file-name={library}"]).stdout.strip()
        for library in SYSTEM_LIBRARIES
    ]
    symbol_table = gcc.run_binutils("nm", "--dynamic", "--defined-only", *paths)
    hooked_functions = re.findall(r"--wrap=(\w+)", native.read_build_info()["traced_link_flags"])
    functions = set(re.findall(r" [TWi] (\w+)", symbol_table)) - set(hooked_functions)
    return {name for name in functions if not HARMLESS_FUNCTION.fullmatch(name)}
