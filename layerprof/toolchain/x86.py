"""Parses objdump's Intel syntax into x86-64 instructions with inputs, outputs and latencies."""

import platform
import re
from dataclasses import dataclass
from functools import cached_property

IS_NATIVE = platform.machine() == "x86_64"
OBJDUMP_OPTIONS = ("--disassembler-options=intel", "--no-show-raw-insn", "--demangle")
PREFIXES = r"(?:(?:lock|rep\w*|notrack|bnd|data16|[cdes]s) +)*"
INSTRUCTION_LINE = re.compile(
    rf"^ *([0-9a-f]+):\t({PREFIXES})(\S+) *([^#<\n]*)(?:#[^<\n]*)?(?:<(.*)>)?$", re.MULTILINE
)
REGISTER = re.compile(
    r"\b(?:[xyz](mm\d+)|(r\d+)[dwb]?|(k[0-7])|[re]?([abcd])[xlh]|[re]?(si|di|bp|sp)l?)\b"
)
FLAGS = "flags"
VECTOR_BYTES = {"xmm": 16, "ymm": 32, "zmm": 64}

# Classes of mnemonics.
FLOAT_ARITHMETIC = re.compile(
    r"v?(?:add|sub|mul|div|sqrt|min|max|hadd|addsub|fn?m[a-z]+\d+)([sp])([sd])"
)
PACKED_INTEGER = re.compile(r"v?p(add|sub|mul|madd|min|max|avg|sad|dp|s[lr][la]|xor|cmp).*")
COMPARES = re.compile(r"cmp|test|bt|v?u?comis[sd]|v?ptest|vtestp[sd]|kortest.")
WRITES_NOTHING = re.compile(r"j.*|call|ret|push|nop|prefetch.*|.fence|pause|endbr64|vzeroupper")
OVERWRITES = re.compile(
    r"v(?!fn?m|pdp|perm[ti]2|pternlog).*|mov.*|lea|cvt.*|set.*|pop.*|[lt]zcnt|bs[fr]|sqrt.*|rcp.*"
    r"|rsqrt.*|round.*|pshuf(d|[lh]w)|pmov.*|pextr.|pabs.|(sh[lr]|sar|ror|mul)x|andn|k.*"
)
SETS_FLAGS = re.compile(r"add|adc|sub|sbb|and|x?or|neg|inc|dec|s[ah][lr]|imul")
READS_FLAGS = re.compile(r"cmov.*|set.*|adc|sbb")
# Cycles from an operand to the result, accurate to within a third on AMD and Intel cores since
# 2015. All other instructions take one cycle.
LATENCIES = {
    r"v?mov(ap.|up.|dq[au].*|s[sd])?": 0,
    r"v?(add|sub|mul)[sp][sd]|imul|mulx?|popcnt|crc32|v?mov[dq]|v?pmul.*|v?pmadd.*": 3,
    r"vfn?m.*|v?cvt.*|v?round.*": 4,
    r"v?(min|max)[sp][sd]": 2,
    r"v?div[sp]s": 11,
    r"v?div[sp]d|v?sqrt[sp]s|i?div": 14,
    r"v?sqrt[sp]d": 19,
}
LOAD_LATENCY = 5


@dataclass(frozen=True)
class Instruction:
    """One disassembled instruction."""

    address: int
    prefixes: str
    name: str  # the mnemonic
    operand_text: str
    symbol: str  # the target of a jump or a call

    @cached_property
    def operands(self) -> list[str]:
        return self.operand_text.strip().split(",") if self.operand_text else []

    @property
    def target(self) -> int | None:
        """The target address of a direct jump, or None."""
        is_literal = re.fullmatch(r"(0x)?[0-9a-f]+ *", self.operand_text)
        return int(self.operand_text, 16) if is_literal and self.name.startswith("j") else None

    @property
    def is_branch(self) -> bool:
        """Whether this is a conditional jump."""
        return self.name.startswith("j") and self.name != "jmp"

    @property
    def falls_through(self) -> bool:
        return self.name not in ("jmp", "ret", "ud2", "hlt")

    @cached_property
    def memory(self) -> str:
        """The address expression of the load or store, or an empty string."""
        match = re.search(r"\[.*\]", self.operand_text)
        return match[0] if match and self.name not in ("lea", "nop") else ""

    @property
    def is_atomic(self) -> bool:
        is_memory_exchange = self.name == "xchg" and bool(self.memory)
        return is_memory_exchange or "lock" in self.prefixes or self.name in ("mfence", "pause")

    @property
    def is_division(self) -> bool:
        return bool(re.match(r"[vi]?div|v?sqrt", self.name))

    @property
    def element_bytes(self) -> int | None:
        """The element size of floating-point arithmetic; None for other instructions."""
        match = FLOAT_ARITHMETIC.fullmatch(self.name)
        return {"s": 4, "d": 8}[match[2]] if match else None

    @property
    def vector_bytes(self) -> int | None:
        """The register width of vector arithmetic; None for other instructions."""
        float_match = FLOAT_ARITHMETIC.fullmatch(self.name)
        is_packed = float_match[1] == "p" if float_match else PACKED_INTEGER.fullmatch(self.name)
        widths = (size for name, size in VECTOR_BYTES.items() if name in self.operand_text)
        return max(widths, default=None) if is_packed and not self._is_dependency_breaking else None

    @cached_property
    def latency(self) -> int:
        matches = (cycles for names, cycles in LATENCIES.items() if re.fullmatch(names, self.name))
        return next(matches, 1)

    @cached_property
    def reads(self) -> list[str]:
        """The registers, flags and memory operands that are inputs."""
        if self._is_dependency_breaking:
            return []
        implicit = self._implicit_registers + [FLAGS] * bool(READS_FLAGS.fullmatch(self.name))
        overwrites = OVERWRITES.fullmatch(self.name) or (
            self.name == "imul" and len(self.operands) == 3
        )
        sources = self.operands[1:] if overwrites else self.operands
        return implicit + [value for operand in sources for value in _find_values(operand)]

    @cached_property
    def writes(self) -> list[str]:
        """The registers, flags and memory operands that are outputs."""
        if COMPARES.fullmatch(self.name):
            return [FLAGS]
        if self._implicit_registers or not self.operands or WRITES_NOTHING.fullmatch(self.name):
            return self._implicit_registers
        return _find_values(self.operands[0])[:1] + [FLAGS] * bool(SETS_FLAGS.fullmatch(self.name))

    @property
    def _implicit_registers(self) -> list[str]:
        is_wide = self.name in ("div", "idiv", "mul", "imul") and len(self.operands) == 1
        return ["a", "d"] if is_wide else []

    @property
    def _is_dependency_breaking(self) -> bool:
        """Whether the result is constant, as in `xor eax,eax`."""
        has_equal_operands = len(self.operands) > 1 and self.operands[-1] == self.operands[-2]
        return has_equal_operands and bool(re.fullmatch(r"v?p?xor.*|sub|v?pcmpeq.", self.name))


def find_registers(text: str) -> list[str]:
    """Return the registers in `text`, with one name for all widths: eax and rax are `a`."""
    return ["".join(groups) for groups in REGISTER.findall(text)]


def _find_values(operand: str) -> list[str]:
    return re.findall(r"\[.*\]", operand) or find_registers(operand)


def parse_instructions(disassembly: str) -> list[Instruction]:
    """Parse the output of objdump with OBJDUMP_OPTIONS."""
    matches = INSTRUCTION_LINE.findall(disassembly)
    return [Instruction(int(address, 16), *fields) for address, *fields in matches]
