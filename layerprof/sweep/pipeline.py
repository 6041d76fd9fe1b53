"""The stages that a point goes through: checks, timing, profile and counts."""

import contextlib
import functools
import itertools
import logging
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path

from layerprof.base.log import log_duration
from layerprof.base.progress import Progress
from layerprof.executors.pool import WorkerPool
from layerprof.executors.registry import create_executor
from layerprof.plan.plan import Plan
from layerprof.plan.point import Point
from layerprof.store.rows import ResultRow
from layerprof.sweep.check import check_point, propagate_saved_work
from layerprof.sweep.hardware import Hardware
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.scheduler import SourceScheduler
from layerprof.sweep.source import Stage
from layerprof.sweep.timing import PointTimer, run_rounds

logger = logging.getLogger(__name__)

MAX_BLOCK_POINTS = 64  # a block is timed together, so an interruption loses at most one
MAX_SHARED_BLOCK_BYTES = 2**20  # smaller problems share a block, which saves starting workers
PROGRESS_STEPS_PER_POINT = 3  # checked, timed, counted


class StageListener:
    """Is told when a sweep has an answer. Nothing is being timed during these calls."""

    def prepare_timing(self) -> None:
        """Return once the listener has no work in the background."""

    def handle_times(self, results: Sequence[PointResult]) -> None:
        """`results` are the checked and timed points of a block, which have no profile yet."""

    def handle_last_profile(self, has_pending_counts: bool) -> None:
        """Every point has been yielded at least once, and nothing more will be timed."""


class Pipeline:
    """Takes the points of one plan through the stages. Create it with `open_pipeline`."""

    def __init__(
        self, pool: WorkerPool, hardware: Hardware, progress: Progress, scratch_directory: Path
    ) -> None:
        self.pool, self._hardware, self._progress = pool, hardware, progress
        self._scheduler = SourceScheduler(pool, hardware, scratch_directory)
        self.uncounted: list[PointResult] = []  # profiled, and waiting for `count_points`

    def measure_block(self, points: list[Point], listener: StageListener) -> Iterator[PointResult]:
        """Check, time and profile `points`. Yield each, and add it to `uncounted` if necessary."""
        results = self.check_points(points)
        yield from self.report_progress([result for result in results if not result.ok], steps=2)

        timers = self.create_timers(results)
        listener.prepare_timing()
        with log_duration(logger, "stage TIME of %d points", len(timers)):
            for timed in run_rounds(timers, [self.pool], self._progress):
                self._progress.advance(len(timed) / PROGRESS_STEPS_PER_POINT)
        listener.handle_times(results)

        with log_duration(logger, "stage PROFILE of %d points", len(timers)):
            # Built-in variants share workers. Any other point keeps its own between sources.
            for _, group in itertools.groupby(
                (timer.result for timer in timers),
                key=lambda result: result.point.is_builtin or result.point,
            ):
                yield from self._profile_points(list(group))

    def _profile_points(self, results: list[PointResult]) -> Iterator[PointResult]:
        subject = results[0].point if len(results) == 1 else f"{len(results)} points"
        self._progress.set_status(f"profiling {subject}")
        self._scheduler.run_stage(Stage.PROFILE, [result for result in results if result.ok])
        for result in results:
            if result.ok and self._scheduler.has_sources(Stage.COUNT):
                self.uncounted.append(result)
                yield result.with_pending_counts()
            else:
                yield from self.report_progress([result])

    def trace_points(self, points: list[Point]) -> Iterator[PointResult]:
        self._progress.set_status("tracing")
        traced = self._scheduler.map_stage(Stage.TRACE, list(map(self._create_result, points)))
        return self.report_progress(traced, PROGRESS_STEPS_PER_POINT)

    def check_points(self, points: list[Point]) -> list[PointResult]:
        """Check the points' output, and run the VERIFY stage on them."""
        results = list(map(self._create_result, points))
        runnable = [result for result in results if result.ok]
        self.pool.discard_references()
        with log_duration(logger, "stage CHECK of %d points", len(runnable)):
            self._progress.set_status("checking results")
            builtin = [result for result in runnable if result.point.is_builtin]
            # Oversubscribed points take the longest, and have workers of their own.
            builtin.sort(key=lambda result: not result.row.oversubscribed)
            list(self.pool.map_concurrently(functools.partial(check_point, self.pool), builtin))
            # A user's code may depend on the CPUs that it gets, so it is checked as it is timed.
            for result in runnable:
                if not result.point.is_builtin:
                    self._progress.set_status(f"checking {result.point}")
                    check_point(self.pool, result)
        propagate_saved_work(runnable)
        self._progress.set_status("checking for races")
        with log_duration(logger, "stage VERIFY of %d points", len(results)):
            list(self._scheduler.map_stage(Stage.VERIFY, results))
        return list(self.report_progress(results))

    def create_timers(self, results: list[PointResult]) -> list[PointTimer]:
        """Return timers for the points that passed. Those that can share a worker are adjacent."""
        passed = sorted(
            (result for result in results if result.ok),
            key=lambda result: (bool(result.point.builds), not result.row.oversubscribed),
        )
        return [
            PointTimer(create_executor(self.pool, result.point), result, self._hardware)
            for result in passed
        ]

    def count_points(self) -> Iterator[PointResult]:
        """Yield each point of `uncounted` when it has its counts."""

        def get_order(result: PointResult) -> tuple[bool, int]:
            # A serial variant's higher thread counts come last, and reuse its first simulation.
            point = result.point
            is_repeat = result.ok and point.threads > 1
            return is_repeat and create_executor(self.pool, point).is_serial, point.number

        results, self.uncounted = sorted(self.uncounted, key=get_order), []
        if results:
            self._progress.set_status("counting instructions and misses")
            with log_duration(logger, "stage COUNT of %d points", len(results)):
                yield from self.report_progress(self._scheduler.map_stage(Stage.COUNT, results))

    def report_progress(
        self, results: Iterable[PointResult], steps: int = 1
    ) -> Iterator[PointResult]:
        """Yield `results`, and advance the progress bar by `steps` for each."""
        for result in results:
            self._progress.advance(steps / PROGRESS_STEPS_PER_POINT)
            yield result

    def _create_result(self, point: Point) -> PointResult:
        plan = self.pool.plan
        size = plan.sizes[point.problem]
        row = ResultRow(
            node=plan.machine.node,
            flops=size.flops,
            items=size.items,
            oversubscribed=plan.is_oversubscribed(point),
        )
        result = PointResult(point, row=row)
        if reason := create_executor(self.pool, point).get_skip_reason():
            result.fail(reason)
        return result


@contextlib.contextmanager
def open_pipeline(plan: Plan, hardware: Hardware, progress: Progress) -> Iterator[Pipeline]:
    """Yield a pipeline whose workers and scratch files are removed when the block ends."""
    with tempfile.TemporaryDirectory(prefix="layerprof-") as scratch, WorkerPool(plan) as pool:
        yield Pipeline(pool, hardware, progress, Path(scratch))


def measure_points(
    plan: Plan,
    points: list[Point],
    hardware: Hardware,
    progress: Progress,
    listener: StageListener | None = None,
    timed_results: Sequence[PointResult] = (),
    count_batch_size: int = MAX_BLOCK_POINTS,
) -> Generator[PointResult, None, None]:
    """Measure `points`, and yield each when it is complete, and also before its slow counts.

    `timed_results` come from an interrupted run, and only get their counts. Counts wait for the
    last block or for `count_batch_size` points, so that they follow the times and use every core.
    """
    listener = listener or StageListener()
    with open_pipeline(plan, hardware, progress) as pipeline:
        for result in pipeline.report_progress(timed_results, steps=2):
            check_point(pipeline.pool, result)
        pipeline.uncounted += timed_results
        for block in split_into_blocks(plan, points):
            if len(pipeline.uncounted) >= count_batch_size:
                yield from pipeline.count_points()
            yield from pipeline.measure_block(block, listener)
        listener.handle_last_profile(bool(pipeline.uncounted))
        yield from pipeline.count_points()


def trace_points(
    plan: Plan, points: list[Point], progress: Progress
) -> Generator[PointResult, None, None]:
    """Trace one call of each of `points`, and yield each when it is complete."""
    with open_pipeline(plan, Hardware(), progress) as pipeline:
        yield from pipeline.trace_points(points)


def split_into_blocks(plan: Plan, points: list[Point]) -> Iterator[list[Point]]:
    """Yield the groups of points that are timed together.

    A variant's thread counts always stay together, since its speedup compares them.
    """
    block: list[Point] = []
    for _, group in itertools.groupby(points, key=Point.get_series_key):
        series = list(group)
        problems = {point.problem for point in (*block[-1:], series[0])}
        separates_problems = len(problems) > 1 and any(
            plan.sizes[problem].memory > MAX_SHARED_BLOCK_BYTES for problem in problems
        )
        if block and (separates_problems or len(block) + len(series) > MAX_BLOCK_POINTS):
            yield block
            block = []
        block += series
    if block:
        yield block
