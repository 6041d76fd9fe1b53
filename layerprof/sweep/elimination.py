"""Times groups of points in the same rounds, and drops each point once it has had enough."""

import itertools
import random
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import NamedTuple

from layerprof.base.progress import Progress
from layerprof.plan.plan import Plan
from layerprof.sweep.hardware import Hardware
from layerprof.sweep.pipeline import open_pipeline
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.timing import PAGE_BYTES, PointTimer, align_timers, run_rounds

WINDOW_SECONDS = 0.02  # of calls in a round

# Takes the round times of each remaining point and the seconds that those rounds took, and returns
# the points that get another round.
SelectionRule = Callable[[Mapping[int, Sequence[float]], float], Sequence[int]]


class Group(NamedTuple):
    point_numbers: Sequence[int]
    select_remaining: SelectionRule


class GroupTimer:
    def __init__(self, group: Group, timers: Mapping[int, PointTimer]) -> None:
        """`timers` has the points that passed their check, by number."""
        self._select_remaining = group.select_remaining
        self._timers = {
            number: timers[number] for number in group.point_numbers if number in timers
        }
        self._remaining = list(self._timers)
        align_timers(list(self._timers.values()), WINDOW_SECONDS)

    def run_round(self, progress: Progress) -> None:
        # Without the padding, one alignment of the buffers would decide the winner.
        padding_bytes = random.randrange(PAGE_BYTES)
        timers = {number: self._timers[number] for number in self._remaining}
        for timer in random.sample(list(timers.values()), len(timers)):
            timer.run_round(progress, padding_bytes)
            timer.executor.pool.stop_workers()
        active = {number: timer for number, timer in timers.items() if timer.result.ok}
        times = {number: timer.round_times for number, timer in active.items()}
        elapsed_seconds = sum(timer.elapsed_seconds for timer in active.values())
        self._remaining = list(self._select_remaining(times, elapsed_seconds)) if times else []

    def is_finished(self) -> bool:
        return not self._remaining

    def finalize_results(self) -> list[PointResult]:
        return [result for timer in self._timers.values() for result in timer.finalize_results()]


def measure_groups(
    groups: Sequence[Group], plan: Plan, hardware: Hardware, progress: Progress
) -> Generator[PointResult, None, None]:
    """Check and time every point of `plan`, and yield each when its group is done."""
    with open_pipeline(plan, hardware, progress) as pipeline:
        results = pipeline.check_points(plan.points)
        point_timers = {t.result.point.number: t for t in pipeline.create_timers(results)}
        timers = [GroupTimer(group, point_timers) for group in groups]
        failed = [result for result in results if not result.ok]
        for finished in itertools.chain([failed], run_rounds(timers, [pipeline.pool], progress)):
            yield from pipeline.report_progress(finished, steps=2)
