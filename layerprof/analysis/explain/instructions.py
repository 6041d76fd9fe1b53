"""Instruction counts that exclude spin-waiting."""

from layerprof.analysis.explain.results_index import HARDWARE_SOURCES, ResultsIndex
from layerprof.analysis.ratios import has_comparable_counts
from layerprof.store.profile import OPENMP_RUNTIME
from layerprof.store.rows import TimedRow


def get_exact_counts(index: ResultsIndex, row: TimedRow) -> list[float]:
    """Return each thread's instructions, or an empty list if they may include spinning."""
    if counts := index.get_thread_values(row, "exact_IC"):
        return counts
    return [] if _can_include_spinning(row) else index.get_thread_values(row, "IC")


def compute_instruction_growth(
    index: ResultsIndex, single: TimedRow, row: TimedRow
) -> float | None:
    """Return the workload's instructions at `row` over those at the single-thread point."""
    before, after = (_count_workload_instructions(index, point) for point in (single, row))
    is_exact = [bool(index.sum_threads(point, "exact_IC")) for point in (single, row)]
    is_comparable = is_exact[0] == is_exact[1] and has_comparable_counts(single, row, "IC")
    return after / before if before and after and is_comparable else None


def _can_include_spinning(row: TimedRow) -> bool:
    can_spin = row.omp_threads > 1 and row.wait_policy != "passive"
    return can_spin and row.IC_source in HARDWARE_SOURCES


def _count_workload_instructions(index: ResultsIndex, row: TimedRow) -> float | None:
    """Sum over all threads, without the OpenMP runtime, whose time is attributed to waits."""
    if not row.TIC or (row.totals == "extrapolated" and row.omp_threads > 1):
        return None
    exact_total = index.sum_threads(row, "exact_IC")
    if not exact_total and _can_include_spinning(row):
        return None
    lines = index.get_lines(row)
    in_runtime = sum(line.instruction_count for line in lines if line.file == OPENMP_RUNTIME)
    count = (exact_total or row.TIC) - in_runtime
    return count if count > 0 else None
