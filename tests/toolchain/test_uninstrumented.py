"""Which instructions the assembly rewriter marks as uninstrumented."""

import pytest

from layerprof.toolchain import uninstrumented


@pytest.mark.parametrize(
    ("code", "is_marked"),
    [
        ("vmovups\t%zmm0, (%rax){%k1}", True),
        ("vmovups\t%zmm0, table(%rip){%k1}", True),
        ("vmovups\t0(%rbp), %zmm0{%k1}{z}", True),
        ("vmovups\tZMMWORD PTR [rax]{k1}, zmm0", True),
        ("vscatterdps\t%zmm0, (%rax,%zmm1,4){%k1}", True),
        ("ld2\t{v0.4s - v1.4s}, [x0]", True),
        (".cfi_def_cfa_register 6\n\tvmovaps\t-112(%rbp), %zmm0{%k1}", False),
        ("vmovaps\t64(%rsp), %zmm0{%k1}", False),
        ("vaddps\t.LC3(%rip), %zmm1, %zmm0{%k1}", False),
        ("vaddps\t%zmm2, %zmm1, %zmm0{%k1}", False),
        ("call\t*__tsan_atomic64_load@GOTPCREL(%rip)", False),
        ('.string\t"qsort"', False),
    ],
)
def test_only_accesses_without_a_hook_are_marked(code, is_marked):
    assembly = uninstrumented.mark_file(f"\t.cfi_startproc\n\t{code}\n")
    assert (uninstrumented.SYMBOL_PREFIX in assembly) == is_marked
