"""Instructions, cache misses and branches by thread and by line, from the translator."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.store.notes import Note, Reason
from layerprof.store.rows import SIMULATED
from layerprof.sweep.point_result import CriticalPath, PointResult
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources import translator, valgrind
from layerprof.sweep.sources.model.counts import record_translated_counts
from layerprof.sweep.sources.point_values import get_call_time, get_team_size
from layerprof.sweep.sources.simulated import build_cache_request
from layerprof.sweep.sources.tracer import run_tracer
from layerprof.sweep.sources.tracer_notes import is_false_sharing_frequent, make_false_sharing_note
from layerprof.sweep.sources.translator import Counts, Translation
from layerprof.toolchain.symbols import CodeAddress, Location, symbolize_all
from layerprof.worker.process import WorkerError

# The field of Counts for each column.
BRANCH_COLUMNS = {"executed_branches": "branches", "simulated_branch_misses": "branch_misses"}
MISS_CAUSE_COLUMNS = {
    "simulated_conflict": "conflict",
    "simulated_true_sharing": "true_sharing",
    "simulated_false_sharing": "false_sharing",
}
THREAD_COLUMNS = {"spin_IC": "spin_instructions", **BRANCH_COLUMNS}
THREAD_CACHE_COLUMNS = {"simulated_accesses": "accesses", **MISS_CAUSE_COLUMNS}
LINE_COLUMNS = {"translated_IC": "instructions", **BRANCH_COLUMNS}
LINE_CACHE_COLUMNS = {"simulated_misses": "l1_misses", **MISS_CAUSE_COLUMNS}

# A translated call takes at least about this many times the CPU time of a native call.
MIN_SLOWDOWN = 8
# A line is stored if it has this fraction of any count, and an instruction is symbolized if it has
# the second.
MIN_LINE_FRACTION = 1e-3
MIN_ADDRESS_FRACTION = 1e-5


class TranslatedCounts(Source):
    """Also runs beside hardware counters, which give neither lines nor sharing, and count spins."""

    stage = Stage.COUNT
    requires = Capability.HOST_CPU
    reads = ("chunks", "user_time")
    fills = (
        *("IC", "exact_IC", "misses", "L2_misses", "L3_misses", "branches", "branch_misses"),
        *(THREAD_COLUMNS | THREAD_CACHE_COLUMNS | LINE_COLUMNS | LINE_CACHE_COLUMNS),
    )

    def is_enabled(self) -> bool:
        return self.config.counters != "time" and translator.is_available()

    def get_reported_columns(self) -> tuple[str, ...]:
        return tuple(filter(self.is_fallback_for, ("IC", "misses")))

    def measure(self, executor: Executor, result: PointResult) -> None:
        translation = self._translate(executor, result)
        if isinstance(translation, Note):
            columns = (*self.get_reported_columns(), "branches")
            if valgrind.find_static_program(executor):  # Instructions fills IC, or gives a reason
                columns = tuple(name for name in columns if name != "IC")
            result.add_note(translation.for_columns(*columns))
            return
        by_row = _sum_by_thread_row(executor, result, translation)
        total = Counts.sum(*by_row.values())
        self._record_threads(result, by_row)
        if translation.by_address:
            self._record_lines(result, translation.by_address)
        row, cache = result.row, self.plan.cache
        if translation.segments:
            columns = ("IC", "misses") if cache.l1 else ("IC",)
            fallbacks = list(filter(self.is_fallback_for, columns))
            record_translated_counts(result, translation.segments, fallbacks)
        row.branches, row.branch_misses = total.branches, total.branch_misses
        row.branch_misses_source = SIMULATED
        if not cache.l1:
            return
        row.L2_misses = total.l2_misses if cache.l2 else None
        row.L3_misses = total.l3_misses if cache.l3 else None
        result.critical_path = _build_critical_path(result, translation, list(by_row.values()))
        if result.critical_path.is_dynamic:
            result.add_note(Reason.DYNAMIC_SCHEDULE.make_note())
        if is_false_sharing_frequent(total.false_sharing, total.l1_misses, total.accesses):
            self._name_falsely_shared_tensor(executor, result)

    def _translate(self, executor: Executor, result: PointResult) -> Translation | Note:
        user_seconds = sum(row.user_time or 0 for row in result.threads.values())
        if result.row.oversubscribed:
            user_seconds = min(user_seconds, get_call_time(result))  # most of it may be spinning
        if MIN_SLOWDOWN * user_seconds > self.pool.instrumented_timeout / 2:
            return Reason.TOO_LONG.make_note(verb="simulate")
        try:
            return translator.translate_call(executor, result)
        except WorkerError as error:
            return error.to_gap_note("under the translator")

    def _record_threads(self, result: PointResult, by_row: Mapping[int, Counts]) -> None:
        columns = dict(THREAD_COLUMNS)
        if self.is_fallback_for("IC"):
            result.row.IC_source = "translated"
        columns["IC" if self.is_fallback_for("IC") else "exact_IC"] = "instructions"
        if self.plan.cache.l1:
            columns |= THREAD_CACHE_COLUMNS
            if self.is_fallback_for("misses"):
                result.row.misses_source = SIMULATED
                columns["misses"] = "l1_misses"
        for row_index, counts in by_row.items():
            result.threads[row_index].update(_select_counts(counts, columns))

    def _record_lines(self, result: PointResult, by_address: Mapping[CodeAddress, Counts]) -> None:
        cache = self.plan.cache
        columns = LINE_COLUMNS | (LINE_CACHE_COLUMNS if cache.l1 else {})
        columns |= {"simulated_L2_misses": "l2_misses"} if cache.l2 else {}
        columns |= {"simulated_L3_misses": "l3_misses"} if cache.l3 else {}
        total = Counts.sum(*by_address.values())

        def is_significant(counts: Counts, fraction: float) -> bool:
            return any(
                getattr(counts, name) > fraction * getattr(total, name) for name in columns.values()
            )

        addresses = [
            key
            for key, counts in by_address.items()
            if is_significant(counts, MIN_ADDRESS_FRACTION)
        ]
        by_location: defaultdict[Location, list[Counts]] = defaultdict(list)
        for address, (file, line, function) in symbolize_all(addresses).items():
            by_location[Location(file, line, "" if line else function)].append(by_address[address])
        for location, terms in by_location.items():
            if is_significant(counts := Counts.sum(*terms), MIN_LINE_FRACTION):
                row = result.get_line_row(*location)
                row.function = row.function or location.function or None
                row.update(_select_counts(counts, columns))

    def _name_falsely_shared_tensor(self, executor: Executor, result: PointResult) -> None:
        """Only the tracer knows which tensor an address is in."""
        if Capability.RECOMPILE not in executor.capabilities:
            return
        with contextlib.suppress(WorkerError):
            reply = run_tracer(executor, result, build_cache_request(self.plan, executor.point))
            if reply.is_finished and (note := make_false_sharing_note(reply)):
                result.add_note(note)


def _select_counts(counts: Counts, columns: Mapping[str, str]) -> dict[str, int]:
    return {column: getattr(counts, name) for column, name in columns.items()}


def _sum_by_thread_row(
    executor: Executor, result: PointResult, translation: Translation
) -> dict[int, Counts]:
    """Return the counts of each row of threads.csv.

    A child process may start threads that had no row in earlier runs. In a worker, the threads
    outside the team share the row after it, and are not part of the call if there is no such row.
    """
    team_size = get_team_size(result)
    by_row = dict.fromkeys(sorted({*range(team_size), *result.threads}), Counts())
    for thread, counts in translation.by_thread.items():
        if Capability.CHILD_PROCESS in executor.capabilities:
            row_index = executor.traits.get_thread_row(thread)
        elif (row_index := min(thread, team_size)) not in by_row:
            continue
        by_row[row_index] = Counts.sum(by_row.get(row_index, Counts()), counts)
    return by_row


def _build_critical_path(
    result: PointResult, translation: Translation, threads: list[Counts]
) -> CriticalPath:
    has_chunks = any(row.chunks for row in result.threads.values())
    has_tasks = any(region.tasks for region in result.regions)
    return CriticalPath(
        fraction=min(1, translation.elapsed_time / max(translation.busy_time, 1)),
        is_dynamic=len(threads) > 1 and (has_chunks or has_tasks),
        shared_lines=[
            (
                counts.true_sharing + counts.false_sharing - counts.streamed_sharing,
                counts.streamed_sharing,
            )
            for counts in threads
        ],
        l1_misses=sum(counts.l1_misses for counts in threads),
    )
