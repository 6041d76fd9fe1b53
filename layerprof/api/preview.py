"""Shows a sweep's times and causes as soon as they are known."""

import importlib
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from layerprof.base.progress import Progress
from layerprof.store.writer import RunWriter
from layerprof.sweep.pipeline import StageListener
from layerprof.sweep.point_result import PointResult

ANALYSIS_MODULE = "layerprof.api.results"  # imports pandas
GRAPHS_MODULE = "layerprof.render.graphs.selection"  # imports matplotlib


class SweepPreview(StageListener):
    """It imports slow modules on `background`, during the first checks and the last counts."""

    def __init__(
        self,
        writer: RunWriter,
        progress: Progress,
        background: ThreadPoolExecutor,
        has_graphs: bool,
        has_slow_start: bool,
    ) -> None:
        """`has_slow_start` means that the first check waits for a worker's own imports."""
        self._writer, self._progress = writer, progress
        self._background, self._has_graphs = background, has_graphs
        self._analysis_import = background.submit(importlib.import_module, ANALYSIS_MODULE)
        if has_graphs and has_slow_start:
            self._analysis_import = background.submit(importlib.import_module, GRAPHS_MODULE)
        self._shown_row_count = 0

    def prepare_timing(self) -> None:
        self._analysis_import.result()

    def handle_times(self, results: Sequence[PointResult]) -> None:
        from layerprof.render.terminal import MAX_ROWS, summarize_times
        from layerprof.store.reader import read_results

        if not self._progress.is_visible or self._shown_row_count >= MAX_ROWS:
            return
        self._shown_row_count += len(results)
        # The points are stored only after their profile, so these go to a run of their own.
        with tempfile.TemporaryDirectory(prefix="layerprof-") as directory:
            writer = RunWriter(Path(directory), self._writer.run, self._writer.redactor)
            for result in results:
                writer.append(result.to_record())
            self._progress.show_text(str(summarize_times(read_results(directory))))

    def handle_last_profile(self, has_pending_counts: bool) -> None:
        self._analysis_import.result()
        if self._progress.is_visible:
            self._show_causes("Causes, before the counts:" if has_pending_counts else "Causes:")
        if has_pending_counts and self._has_graphs:
            self._background.submit(importlib.import_module, GRAPHS_MODULE)

    def _show_causes(self, heading: str) -> None:
        from layerprof.render.explain import explain
        from layerprof.render.explain.explanation import FOOTER
        from layerprof.store.reader import read_results

        self._writer.flush()
        data = read_results(self._writer.directory)
        data.run["finished"] = True  # no point is missing
        explanation = explain(data)
        if any(row.ET for row in explanation.summary):
            self._progress.show_text(f"{heading}\n{str(explanation).removesuffix(FOOTER).rstrip()}")
