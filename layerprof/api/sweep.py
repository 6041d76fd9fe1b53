"""The strategies of `layerprof run`: a sweep on this machine, and one on a cluster."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from layerprof.api.driver import RunSpec, Strategy, list_missing_points, store_results
from layerprof.api.preview import SweepPreview
from layerprof.base.log import log_duration
from layerprof.base.progress import Progress
from layerprof.plan.plan import Plan
from layerprof.plan.python_variant import PythonVariant
from layerprof.render.graphs import Graphs, replace_graphs
from layerprof.store.dependencies import is_same_run
from layerprof.store.writer import RunWriter, read_previous_run
from layerprof.sweep.cluster.queue import JobQueue
from layerprof.sweep.cluster.slurm import require_slurm
from layerprof.sweep.hardware import Hardware
from layerprof.sweep.hot_source_files import locate_source, read_hot_source_files
from layerprof.sweep.metadata import build_redactor
from layerprof.sweep.pipeline import measure_points
from layerprof.sweep.point_result import PointResult
from layerprof.toolchain.symbols import format_source_path

if TYPE_CHECKING:  # pandas loads during the checks
    from layerprof.api.results import Results

logger = logging.getLogger(__name__)


class SweepOutput(NamedTuple):
    directory: Path  # the parent of results/ and plots/
    has_graphs: bool = True
    on_tables: Callable[["Results"], object] | None = None  # called before the graphs are drawn


class SweepStrategy(Strategy["Results"]):
    """Checks, times and counts every point, then draws the graphs and writes the report."""

    is_resumable = True

    def __init__(self, plan: Plan, output: SweepOutput) -> None:
        self.plan, self._output = plan, output
        self._plot_directory = output.directory / "plots" / plan.config.name
        results_directory = output.directory / "results" / plan.config.name
        super().__init__(RunSpec(plan, results_directory, self._plot_directory))

    def open_writer(self, spec: RunSpec, metadata: dict[str, Any]) -> RunWriter:
        directory = spec.results_directory
        previous_run, queue = read_previous_run(directory), JobQueue(directory)
        redactor = build_redactor(spec.plan)
        if queue.directory.exists() and not is_same_run(previous_run, metadata, redactor):
            # Another run may have left jobs on a cluster. Their finished points belong to that run.
            is_unfinished = previous_run.get("finished") is False
            queue.cancel_jobs(
                RunWriter(directory, previous_run, redactor) if is_unfinished else None
            )
            queue.remove_files()
        return super().open_writer(spec, metadata)

    def measure(self, writers: Sequence[RunWriter], hardware: Hardware, progress: Progress) -> None:
        (writer,) = writers
        points, timed = list_missing_points(self.plan, writer), self._load_timed_results(writer)
        with ThreadPoolExecutor(1) as background:
            has_slow_start = any(
                isinstance(v, PythonVariant) and v.modules for v in self.plan.variants
            )
            preview = SweepPreview(
                writer, progress, background, self._output.has_graphs, has_slow_start
            )
            results = measure_points(self.plan, points, hardware, progress, preview, timed)
            store_results(results, writer)

    def publish(self, writer: RunWriter) -> "Results":
        from layerprof.api.results import load
        from layerprof.render import report

        results = load(writer.directory)
        if self.plan.config.counters != "time":
            sources = read_hot_source_files(self.plan, results, writer.redactor)
            writer.run["sources"] |= writer.redactor.redact(sources, "sources")
        results.run = writer.run
        if self._output.on_tables:
            self._output.on_tables(results)
        if self._output.has_graphs:
            with log_duration(logger, "stage GRAPHS"):
                results.graphs = results.plot(self._plot_directory)
        else:
            results.graphs = Graphs(note="No graphs were requested. `layerprof plot` draws them.")
            replace_graphs(self._plot_directory, ())  # those of the previous run
        with log_duration(logger, "stage REPORT"):
            report.write_report(results, results.graphs, writer.directory / "report.html")
        return results

    def _load_timed_results(self, writer: RunWriter) -> list[PointResult]:
        """Return the points that an interrupted run has timed, but not yet counted."""
        if not writer.uncounted_points:
            return []
        from layerprof.store.reader import read_results

        points, results = {point.number: point for point in self.plan.points}, []
        for record in read_results(writer.directory).get_records(sorted(writer.uncounted_points)):
            # The counts are joined to these rows by file, so stored paths are made absolute again.
            for row in record.lines:
                if row.line is not None:
                    row.file = format_source_path(locate_source(row.file, writer.redactor))
            results.append(PointResult.from_record(points[record.result.point], record))
        return results


class ClusterSweepStrategy(SweepStrategy):
    """Measures in Slurm jobs. Each job finds its node's counters and takes its node's locks."""

    def __init__(self, plan: Plan, output: SweepOutput) -> None:
        require_slurm(output.directory)
        super().__init__(plan, output)

    def find_hardware(self) -> Hardware:
        return Hardware()

    def acquire_locks(self, locks: contextlib.ExitStack) -> None:
        pass

    def measure(self, writers: Sequence[RunWriter], hardware: Hardware, progress: Progress) -> None:
        (writer,) = writers
        JobQueue(writer.directory).measure_points(self.plan, writer, progress)
