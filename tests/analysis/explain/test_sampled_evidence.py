"""The evidence that a real sweep collects by sampling running code."""

import subprocess

import pytest

from layerprof.store.notes import Reason
from layerprof.sweep.sources import valgrind
from layerprof.toolchain import x86

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not x86.IS_NATIVE, reason="loop analysis supports only x86-64"),
]

PROGRAM = """#include <stdlib.h>
static volatile double tiny = 1e-310;
int main(void) {
  double sum = 0, step = tiny;
  for (int k = 0; k < 4000000; ++k) sum = sum * 0.5 + step;
  long total = 0;
  for (int k = 0; k < 2000000; ++k) total += rand();
  for (int k = 0; k < 2000000; ++k) __atomic_fetch_add(&total, 1, __ATOMIC_SEQ_CST);
  return sum > total;
}
"""
KERNEL = """#include "harness/workloads/add_workload.hpp"
struct decay_t : layerprof::workload_t {
  volatile double tiny = 1e-310, result = 0;
  explicit decay_t(const layerprof::settings_t&) {}
  layerprof::work_t work() override { return {}; }
  void set_up() override {}
  std::vector<layerprof::buffer_t> buffers() override { return {}; }
  void baseline() {
    double sum = 0, step = tiny;
    for (int k = 0; k < 20000; ++k) sum = sum * 0.5 + step;
    result = sum;
  }
};
const bool added =
    layerprof::add_workload<decay_t>("decay", {}, {{"baseline", &decay_t::baseline}});
"""


@pytest.fixture(autouse=True)
def disable_valgrind(monkeypatch, without_translator):
    note = Reason.NO_VALGRIND.make_note(detail="the test disables Valgrind to save time")
    monkeypatch.setattr(valgrind, "get_unavailable_note", lambda: note)


def test_a_program_reports_its_loops_calls_atomics_and_denormals(tmp_path, run_sweep):
    (tmp_path / "mixed.c").write_text(PROGRAM)
    subprocess.run(["gcc", "-O2", "-g", "mixed.c", "-o", "mixed"], cwd=tmp_path, check=True)
    results = run_sweep(commands={"mixed": str(tmp_path / "mixed")}, threads=1, budget=0.01)
    assert results.loops.query("line == 5")["chain"].item() == "mulsd, addsd"
    assert results.calls.query("callee == 'rand'")["line"].item() == 7
    assert results.lines.query("atomic_time > 0")["line"].tolist() == [8]
    # The denormals are detected, but flushing them could change the program's output files.
    assert results.df["ET_flushed"].isna().all()
    assert results.notes.query("reason == 'alters_results'")["columns"].item() == "ET_flushed"


def test_a_kernel_with_denormals_is_timed_with_them_flushed(tmp_path, run_sweep):
    (tmp_path / "decay.cpp").write_text(KERNEL)
    results = run_sweep(kernels=tmp_path / "decay.cpp", threads=1, budget=0.01, races=False)
    assert results.df["ET_flushed"].item() > 0
