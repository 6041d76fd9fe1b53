"""Times matching points of two plans in the same rounds, so that disturbances affect both."""

import itertools
import random
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import NamedTuple

from layerprof.base.progress import Progress
from layerprof.plan.plan import Plan
from layerprof.plan.point import Point
from layerprof.sweep.hardware import Hardware
from layerprof.sweep.pipeline import open_pipeline, split_into_blocks
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.timing import PAGE_BYTES, PointTimer, Timer, align_timers, run_rounds

# The calls in a round. A process's first milliseconds are uneven on a busy machine.
WINDOW_SECONDS = 0.04


class Pairing(NamedTuple):
    old_point_by_new_point: Mapping[int, int]
    # Takes the old and the new time of each round, and the seconds that all rounds took.
    has_enough_rounds: Callable[[Sequence[float], Sequence[float], float], bool]


class PairTimer:
    """Times an old and a new point. If one fails, the other is finished like a single point."""

    def __init__(self, old: PointTimer, new: PointTimer, pairing: Pairing) -> None:
        self._timers, self._pairing = (old, new), pairing
        align_timers(self._timers, WINDOW_SECONDS)

    def run_round(self, progress: Progress) -> None:
        # Address randomization moves a heap only by whole pages, so without the padding a favorable
        # alignment of one side's buffers would persist through all rounds.
        timers, padding_bytes = self._list_active(), random.randrange(PAGE_BYTES)
        for timer in reversed(timers) if len(timers[0].result.samples) % 2 else timers:
            timer.run_round(progress, padding_bytes)
            timer.executor.pool.stop_workers()  # an idle worker's threads may spin

    def is_finished(self) -> bool:
        if len(timers := self._list_active()) < 2:
            return all(timer.is_finished() for timer in timers)
        old, new = timers
        elapsed_seconds = old.elapsed_seconds + new.elapsed_seconds
        return self._pairing.has_enough_rounds(old.round_times, new.round_times, elapsed_seconds)

    def finalize_results(self) -> list[PointResult]:
        return [result for timer in self._timers for result in timer.finalize_results()]

    def _list_active(self) -> list[PointTimer]:
        return [timer for timer in self._timers if timer.result.ok]


def measure_pairs(
    old: Plan, new: Plan, pairing: Pairing, hardware: Hardware, progress: Progress
) -> Generator[tuple[Plan, PointResult], None, None]:
    """Check and time every point of both plans, and yield each with its plan when it is done."""
    with (
        open_pipeline(old, hardware, progress) as old_pipeline,
        open_pipeline(new, hardware, progress) as new_pipeline,
    ):
        pools = (old_pipeline.pool, new_pipeline.pool)
        for old_block, new_block in _split_into_paired_blocks(old, new, pairing):
            old_results = old_pipeline.check_points(old_block)
            new_results = new_pipeline.check_points(new_block)
            plans = dict.fromkeys(old_results, old) | dict.fromkeys(new_results, new)
            timers = _match_timers(
                old_pipeline.create_timers(old_results),
                new_pipeline.create_timers(new_results),
                pairing,
            )
            failed = [result for result in plans if not result.ok]
            for finished in itertools.chain([failed], run_rounds(timers, pools, progress)):
                for result in new_pipeline.report_progress(finished, steps=2):
                    yield plans[result], result


def _split_into_paired_blocks(
    old: Plan, new: Plan, pairing: Pairing
) -> Iterator[tuple[list[Point], list[Point]]]:
    unmatched = {point.number: point for point in old.points}
    for block in split_into_blocks(new, new.points):
        numbers = (pairing.old_point_by_new_point.get(point.number) for point in block)
        yield [unmatched.pop(number) for number in numbers if number in unmatched], block
    for block in split_into_blocks(old, list(unmatched.values())):
        yield block, []


def _match_timers(
    old_timers: list[PointTimer], new_timers: list[PointTimer], pairing: Pairing
) -> list[Timer]:
    """Pair the timers. A point whose match is missing or has failed keeps its own timer."""
    unmatched = {timer.result.point.number: timer for timer in old_timers}
    timers: list[Timer] = []
    for timer in new_timers:
        number = pairing.old_point_by_new_point.get(timer.result.point.number)
        old_timer = unmatched.pop(number) if number in unmatched else None
        timers.append(PairTimer(old_timer, timer, pairing) if old_timer else timer)
    return [*timers, *unmatched.values()]
