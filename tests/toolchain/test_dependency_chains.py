"""Detection of loop-carried dependency chains in x86-64 machine code."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerprof.toolchain import x86
from layerprof.toolchain.loops import ControlFlowGraph, find_dependency_chain

LOOP_EPILOGUE = ["add rax,0x8", "cmp rax,rdx", "jne 0 <f>"]


def find_chain(*body):
    instructions = [*body, *LOOP_EPILOGUE]
    listing = "".join(f" {address:x}:\t{text}\n" for address, text in enumerate(instructions))
    return find_dependency_chain(ControlFlowGraph(x86.parse_instructions(listing)).find_loop(0))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (["addsd xmm0,QWORD PTR [rax]"], (3, "addsd")),
        (["movaps xmm1,xmm0", "mulsd xmm1,xmm2", "vaddsd xmm0,xmm1,xmm3"], (6, "mulsd, vaddsd")),
        (["vfmadd231ps ymm0,ymm1,YMMWORD PTR [rax]"], (4, "vfmadd231ps")),
        (["xor cl,BYTE PTR [rax]", "imul rcx,r8"], (4, "xor, imul")),
        (["mov rbx,QWORD PTR [rbx+0x8]"], (5, "load")),
        (["add DWORD PTR [rdi],ecx"], (6, "add")),
        (["add DWORD PTR [rax],ecx"], None),
        (["movsd xmm0,QWORD PTR [rax]", "addsd xmm0,xmm1"], None),
        (["pxor xmm0,xmm0", "addsd xmm0,xmm1"], None),
        (["addsd xmm0,xmm1", "call 99 <exp@plt>"], None),
    ],
)
def test_chain_latency_and_operations(body, expected):
    chain = find_chain(*body)
    assert (chain and (chain.cycles, chain.describe())) == expected


@given(st.lists(st.integers(0, 7), min_size=1, max_size=24))
def test_the_accumulator_with_the_most_additions_determines_the_chain(registers):
    chain = find_chain(*(f"addss xmm{register},xmm15" for register in registers))
    assert chain.cycles == 3 * max(map(registers.count, registers))
