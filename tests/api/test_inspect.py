import re
from pathlib import Path

import pytest

import layerprof
from layerprof.toolchain import x86

pytestmark = pytest.mark.usefixtures("in_tmp_path")

LOOPS = """void scale(double* __restrict to, const double* from, long count) {
  for (long i = 0; i < count; ++i) to[i] = 3 * from[i];
}
void chain(double* values, long count) {
  for (long i = 1; i < count; ++i) values[i] = values[i - 1] * values[i - 1];
}
inline float dot(const float* a, const float* b, long count) {
  float sum = 0;
  for (long i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}
float in_order(const float* a, const float* b) { return dot(a, b, 1024); }
float reordered(const float* a, const float* b, long count) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (long i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}
float on_two_lines(const float* a, const float* b) {
  float sum = 0;
  for (int i = 0; i < 768; i++) {
    sum += a[i] * b[i];
  }
  return sum;
}
"""


@pytest.mark.slow
def test_inspect_reports_which_loops_were_vectorized(cli):
    Path("loops.cpp").write_text(LOOPS)
    loops = layerprof.inspect("loops.cpp").loops
    assert {loop.line: loop.vector_bytes for loop in loops if loop.line < 10} == {
        2: 16,
        5: None,
        9: 16,
    }
    reductions = {loop.line: loop.serial_reduction for loop in loops if loop.serial_reduction}
    assert reductions == ({9: "4 addss", 21: "4 addss"} if x86.IS_NATIVE else {})
    unvectorized = layerprof.inspect("loops.cpp", flags="-fno-tree-vectorize")
    assert not any(loop.vector_bytes for loop in unvectorized.loops if loop.line < 10)
    assert re.search(r"loops.cpp:2 .*\n +16-byte vectors", cli("inspect", "loops.cpp").stdout)


@pytest.mark.slow
def test_the_assembly_has_one_dtype_under_the_kernels_source_lines():
    inspection = layerprof.inspect("b", dtype="f32")
    assert "<float>" in inspection.assembly
    assert "double" not in inspection.assembly
    quoted = re.findall(r"^; calc_grads_b.cpp:\d+  (.*)$", inspection.assembly, re.MULTILINE)
    assert "" not in quoted
    assert any("+=" in line for line in quoted)


def test_an_unknown_kernel_is_rejected():
    with pytest.raises(layerprof.InputError, match=r"neither a file nor a variant.*mean baseline"):
        layerprof.inspect("basline")
