"""The CPU time and hardware counts of each thread of a program, from separate observed runs."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.store.notes import Reason
from layerprof.sweep import usage
from layerprof.sweep.hardware import EVENT_COLUMNS
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources.denormals import make_untried_flush_note
from layerprof.sweep.sources.point_values import get_call_time
from layerprof.sweep.sources.replies import UsageReply
from layerprof.worker.process import WorkerError

# The columns that stay empty if the program cannot be observed.
OBSERVED_COLUMNS = ("team_size", "user_time", "cycles", "work_time")


@dataclass
class _ThreadTotals:
    """The sums for one row of threads.csv."""

    cpu_time: float = 0
    ticks: float = 0
    user_ticks: float = 0
    event_counts: Counter[str] = field(default_factory=Counter)
    page_faults: float = 0  # of a whole process, in the row of its first thread


class ProgramThreads(Source):
    """Runs the program once for each group of hardware events."""

    stage = Stage.PROFILE
    requires = Capability.CHILD_PROCESS
    fills = (
        *("outside_team", "rank", "user_time", "kernel_time", "off_cpu_time"),
        *("page_faults", *EVENT_COLUMNS.values()),
    )

    def measure(self, executor: Executor, result: PointResult) -> None:
        event_groups = [
            events
            for group in self.hardware.groups
            if (events := tuple(event for event in group.events if event in EVENT_COLUMNS))
        ]
        try:
            for events in event_groups or [()]:
                _observe_threads(executor, result, events)
        except WorkerError as error:
            gap = error.to_gap_note("when it was observed")
            label = "times by thread or region"
            result.add_note(gap.for_columns(*OBSERVED_COLUMNS, label=label))
        detail = "a program's threads are counted only by the events of IC, cycles and misses"
        for event in self.config.events:
            if event not in EVENT_COLUMNS:
                result.add_note(Reason.NO_COUNTER.make_note(detail=detail).for_columns(event))


def _observe_threads(executor: Executor, result: PointResult, events: tuple[str, ...]) -> None:
    """Run the program once while counting `events`, and fill the rows of its threads."""
    environment = {"LAYERPROF_EVENTS": " ".join(events)}
    (run_seconds,), raw_replies = executor.observe_processes("usage", environment=environment)
    replies = list(map(UsageReply.model_validate, raw_replies))
    if error := next((reply.counter_error for reply in replies if reply.counter_error), None):
        result.add_note(Reason.COUNTS_LOST.make_note(source="perf_event", detail=error))
        events = ()
    if any(reply.had_denormal for reply in replies):
        result.add_note(make_untried_flush_note())
    totals = _sum_by_rank_and_thread(executor, replies, events)
    rank_count, team_size = executor.point.ranks, executor.traits.team_size
    rows_per_rank = max(team_size, 1 + max(thread for _, thread in totals))
    call_time = get_call_time(result)
    scale = call_time / run_seconds
    for rank, thread in itertools.product(range(rank_count or 1), range(rows_per_rank)):
        total, row = totals[rank, thread], result.threads[rank * rows_per_rank + thread]
        cpu_time = total.cpu_time * scale
        user_fraction = usage.compute_user_fraction(total.user_ticks, total.ticks)
        row.outside_team = thread >= team_size
        row.rank = rank if rank_count else None
        row.user_time = cpu_time * user_fraction
        row.kernel_time = cpu_time * (1 - user_fraction)
        row.off_cpu_time = max(0, call_time - cpu_time)
        row.page_faults = total.page_faults or None
        for event in events:
            row.update(dict.fromkeys((event, EVENT_COLUMNS[event]), total.event_counts[event]))
    for event in events:
        if (column := EVENT_COLUMNS[event]) != event:
            result.row.set_value(f"{column}_source", "perf_event")


def _sum_by_rank_and_thread(
    executor: Executor, replies: list[UsageReply], events: tuple[str, ...]
) -> defaultdict[tuple[int, int], _ThreadTotals]:
    """Give each MPI rank its own rows, and sum all other processes' threads in creation order."""
    totals: defaultdict[tuple[int, int], _ThreadTotals] = defaultdict(_ThreadTotals)
    for reply in replies:
        rank = reply.rank if executor.point.ranks else 0
        totals[rank, 0].page_faults += reply.page_faults
        for thread in reply.threads:
            total = totals[rank, executor.traits.get_thread_row(thread.slot)]
            total.cpu_time += thread.cpu_time
            total.ticks += thread.ticks
            total.user_ticks += thread.user_ticks
            total.event_counts.update({event: thread.get_event_count(event) for event in events})
    return totals
