"""Orders the sources, runs those that a point supports, and records why others were skipped."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from layerprof.base.log import log_duration
from layerprof.executors.pool import WorkerPool
from layerprof.executors.registry import can_run_concurrently, create_executor
from layerprof.store.notes import Note
from layerprof.sweep.hardware import Hardware
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources import SOURCES

logger = logging.getLogger(__name__)


def sort_sources(source_types: Sequence[type[Source]]) -> list[type[Source]]:
    """Put each source after those that fill the columns that it reads, and else keep the order."""
    remaining, ordered = list(source_types), []

    def is_ready(reader: type[Source]) -> bool:
        others = (other for other in remaining if other is not reader)
        return all(set(reader.reads).isdisjoint(other.fills) for other in others)

    while remaining:
        if not (ready := next(filter(is_ready, remaining), None)):
            names = ", ".join(source_type.__name__ for source_type in remaining)
            raise ValueError(f"the `reads` and `fills` of these sources form a cycle: {names}")
        remaining.remove(ready)
        ordered.append(ready)
    return ordered


class SourceScheduler:
    """The enabled sources of one run."""

    def __init__(self, pool: WorkerPool, hardware: Hardware, scratch_directory: Path) -> None:
        self._pool = pool
        self._is_concurrent = can_run_concurrently(pool.plan)
        self._sources: dict[Stage, list[Source]] = {}
        for stage in Stage:
            source_types = sort_sources([cls for cls in SOURCES if cls.stage is stage])
            sources = (cls(pool, hardware, scratch_directory) for cls in source_types)
            self._sources[stage] = [source for source in sources if source.is_enabled()]

    def has_sources(self, stage: Stage) -> bool:
        return bool(self._sources[stage])

    def run_stage(self, stage: Stage, results: Sequence[PointResult]) -> None:
        """Add the columns of the sources of `stage` to `results`.

        A source measures all of them before the next starts, so that they can share its worker.
        """
        results = [result for result in results if result.status not in ("skipped", "timeout")]
        empty_columns: dict[tuple[PointResult, Note], list[str]] = {}
        for source, result in itertools.product(self._sources[stage], results):
            executor = create_executor(self._pool, result.point)
            name, number = type(source).__name__, result.point.number
            if missing := source.requires & ~executor.capabilities:
                logger.debug("point %d: skipped %s, which requires %s", number, name, missing.name)
                if reason := executor.get_unsupported_reason(missing):
                    columns = empty_columns.setdefault((result, reason), [])
                    columns += source.get_reported_columns()
                continue
            with log_duration(logger, "point %d: stage %s, source %s", number, stage.name, name):
                source.measure(executor, result)
        for (result, reason), columns in empty_columns.items():
            if columns and result.ok:
                result.add_note(reason.for_columns(*dict.fromkeys(columns)))

    def map_stage(self, stage: Stage, results: Sequence[PointResult]) -> Iterator[PointResult]:
        """Run `stage` on all `results`, concurrently if allowed. Yield each when it is done."""

        def run(result: PointResult) -> PointResult:
            self.run_stage(stage, [result])
            return result

        if self._is_concurrent and self.has_sources(stage):
            return self._pool.map_concurrently(run, results)
        self._pool.stop_workers()
        return map(run, results)
