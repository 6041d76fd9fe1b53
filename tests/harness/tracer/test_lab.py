"""The lab's questions about memory, at its real size and on 4 threads."""

from pathlib import Path

import pytest

import layerprof
from layerprof.config.sweep import load_sweep
from layerprof.plan.plan import make_plan
from layerprof.sweep.sources import Instructions, valgrind

from .tracing import get_tensor_rows, run_source, trace_points

pytestmark = pytest.mark.slow
KiB, MiB = 2**10, 2**20
PUBLISHED_TABLE = Path(__file__).parents[2] / "data" / "lab_table.txt"


@pytest.fixture(scope="module")
def results():
    return {result.point.impl: result for result in trace_points("lab-machine", threads=4)}


@pytest.fixture(scope="module")
def get_column(results):
    """A function that returns one column of a variant's rows for a tensor, by thread."""

    def get_values(impl, tensor, column):
        return [row.get_value(column) for row in get_tensor_rows(results[impl], tensor)]

    return get_values


def test_b_updates_32_kib_of_grads_out_4096_times(get_column):
    assert get_column("b", "grads_out", "parallel_bytes_touched") == [32 * KiB] * 4
    assert get_column("b", "grads_out", "parallel_writes_per_element") == [4096] * 4
    # Thread 0 also clears the whole tensor before the parallel region.
    assert get_column("b", "grads_out", "bytes_touched") == [128 * KiB] + [32 * KiB] * 3
    assert get_column("b", "grads_out", "writes_per_element")[1:] == [4096] * 3


def test_b_reads_128_mib_of_weights_once_in_each_thread(get_column):
    assert get_column("b", "weights", "tensor_bytes") == [128 * MiB] * 4
    assert get_column("b", "weights", "bytes_touched") == [128 * MiB] * 4
    assert get_column("b", "weights", "reads_per_element") == [1] * 4
    assert get_column("b", "weights", "shared_lines") == [128 * MiB // 64] * 4
    assert get_column("b", "weights", "bytes_written") == [0] * 4


def test_n_reads_one_row_of_weights_4_times_before_the_next(get_column):
    assert get_column("n", "weights", "working_set") == [32 * KiB] * 4
    assert get_column("n", "weights", "slice_bytes") == [32 * KiB] * 4
    assert get_column("n", "weights", "reads_per_element") == [4] * 4
    assert get_column("n", "weights", "shared_lines") == [0] * 4


@pytest.mark.parametrize(("impl", "size"), [("n", 32 * KiB), ("nn", 128 * KiB)])
def test_n_and_nn_have_a_private_scratch_row_or_copy(get_column, impl, size):
    assert get_column(impl, "scratch", "bytes_touched") == pytest.approx([size] * 4, abs=64)
    assert get_column(impl, "scratch", "shared_lines") == [0] * 4
    assert sum(get_column(impl, "grads_out", "true_sharing")) > 0


def test_i_has_an_8_kib_slice_of_each_row_and_32_kib_of_grads_out(get_column):
    assert get_column("i", "weights", "slice_bytes") == [8 * KiB] * 4
    assert get_column("i", "grads_out", "slice_bytes") == [8 * KiB] * 4
    assert get_column("i", "weights", "bytes_touched") == [32 * MiB] * 4
    assert get_column("i", "grads_out", "parallel_bytes_touched") == [32 * KiB] * 4


def test_i_misses_less_because_its_slice_of_grads_out_stays_cached_for_a_tile(get_column):
    def compute_miss_ratio(tensor):
        baseline, tiled = (sum(get_column(impl, tensor, "misses")) for impl in ("baseline", "i"))
        return baseline / tiled

    assert compute_miss_ratio("weights") == pytest.approx(1, rel=0.02)
    assert compute_miss_ratio("grads_out") == pytest.approx(4, rel=0.1)  # a tile has 4 rows


def test_misses_are_within_15_percent_of_the_published_ones(results):
    published = layerprof.load(PUBLISHED_TABLE).df.set_index(["impl", "omp_threads"])
    for impl, result in results.items():
        misses = sum(row.misses for row in result.trace_rows if row.thread == 0)
        assert misses == pytest.approx(published.loc[(impl, 4), "misses"], rel=0.15), impl


def test_the_lab_variants_have_no_findings(results):
    assert [(result.status, result.notes) for result in results.values()] == [("ok", [])] * 5


@pytest.mark.skipif(bool(valgrind.get_unavailable_note()), reason="needs Valgrind")
@pytest.mark.usefixtures("without_translator")
def test_the_scratch_row_and_its_merge_double_the_instructions_of_n(tmp_path):
    plan = make_plan(*load_sweep("lab-machine", impl=["baseline", "n"], threads=1))
    baseline, n = run_source(Instructions, plan, tmp_path, ET=1, team_size=1)
    baseline_count, n_count = baseline.threads[0].IC, n.threads[0].IC
    assert baseline_count / n_count == pytest.approx(0.52, abs=0.05)

    source_lines = n.point.variants[0].file.read_text().splitlines()
    scratch_count = sum(
        row.valgrind_IC
        for (file, line), row in n.lines.items()
        if file.endswith("calc_grads_n.cpp")
        and any(code in source_lines[line - 1] for code in ("tensor_t<T> sums", "total[i] +="))
    )
    # Those lines can exceed the difference, because n's inner loop is cheaper than baseline's.
    assert 0.95 < scratch_count / (n_count - baseline_count) < 1.25
