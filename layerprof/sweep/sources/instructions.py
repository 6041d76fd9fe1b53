"""Exact instruction counts by thread and by line, without hardware counters."""

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.store.notes import Note, Reason
from layerprof.store.profile import OPENMP_RUNTIME
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import InstructionCounts, Source, Stage
from layerprof.sweep.sources import translator, valgrind
from layerprof.sweep.sources.point_values import get_team_size
from layerprof.toolchain.symbols import sum_by_line
from layerprof.worker.process import WorkerError


class Instructions(Source):
    """Counts with Valgrind, where the translator is not available or cannot be preloaded."""

    stage = Stage.COUNT
    requires = Capability.EMULATE
    reads = ("regions", "work_time", "user_time", "time")
    fills = ("IC", "exact_IC", "valgrind_IC")

    def is_enabled(self) -> bool:
        return self.config.counters != "time"

    def get_reported_columns(self) -> tuple[str, ...]:
        return ("IC",) if self.is_fallback_for("IC") and not translator.is_available() else ()

    def measure(self, executor: Executor, result: PointResult) -> None:
        if translator.is_available() and not valgrind.find_static_program(executor):
            return
        counts = valgrind.get_unavailable_note() or self._count_with_valgrind(executor, result)
        if isinstance(counts, InstructionCounts):
            self._record_counts(executor, result, counts)
        elif self.is_fallback_for("IC"):
            result.add_note(counts.for_columns("IC"))

    def _count_with_valgrind(
        self, executor: Executor, result: PointResult
    ) -> InstructionCounts | Note:
        if executor.point.isa == "avx512":
            return Reason.NOT_FOLLOWED.make_note(construct="AVX-512 without the translator")
        if gap := self.check_instrumented_time(result):
            return gap
        try:
            return valgrind.count_instructions(executor, result, self.scratch_directory)
        except WorkerError as error:
            return error.to_gap_note("under Valgrind")

    def _record_counts(
        self, executor: Executor, result: PointResult, counts: InstructionCounts
    ) -> None:
        totals = _sum_by_thread_row(executor, result, counts)
        thread_column = "IC" if self.is_fallback_for("IC") else "exact_IC"
        for row_index, total in totals.items():
            result.threads[row_index].set_value(thread_column, total)
        if thread_column == "IC":
            result.row.IC_source = counts.source
        for line, count in sum_by_line(counts.by_address).items():
            result.lines[line].valgrind_IC = count
        # Instructions without an address are in the OpenMP runtime, unless no region was opened.
        team_rows = (row for row in result.threads.values() if not row.outside_team)
        unattributed_count = sum(totals.values()) - sum(counts.by_address.values())
        if unattributed_count > 0.5 and any(row.regions != 0 for row in team_rows):
            result.lines[OPENMP_RUNTIME, None].valgrind_IC = unattributed_count


def _sum_by_thread_row(
    executor: Executor, result: PointResult, counts: InstructionCounts
) -> dict[int, float]:
    """Return the instructions of each row of threads.csv.

    A child process may start threads that had no row in earlier runs. In a worker, such threads are
    not part of the call, and those outside the team share the row after it.
    """
    team_size = get_team_size(result)
    totals = dict.fromkeys([*range(team_size), *result.threads], 0.0)
    for thread, count in counts.by_thread.items():
        row_index = thread if thread >= 0 else team_size
        if row_index in totals or Capability.CHILD_PROCESS in executor.capabilities:
            totals[row_index] = totals.get(row_index, 0) + count
    return totals
