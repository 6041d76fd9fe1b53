"""The results object of the Python API."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from layerprof.analysis.explain.model import summarize_model
from layerprof.analysis.explain.whole_model.profile import profile_model
from layerprof.render.explain import Explanation, explain
from layerprof.render.graphs import Graphs, draw_graphs
from layerprof.render.model import build_layer_summary
from layerprof.render.notebook import render_results_html
from layerprof.render.terminal import Summary, summarize_run
from layerprof.store.reader import read_frame, read_results
from layerprof.store.run_data import RunData


class Results(RunData):
    """A run's results. `df` has a row per point; `threads`, `lines` and the rest have details."""

    graphs: Graphs | None = None  # the graphs that the run drew; None for loaded results

    @property
    def layers(self) -> pd.DataFrame:
        """A row for each distinct layer of a PyTorch model. It is empty for other runs."""
        model = profile_model(self) or summarize_model(self)
        return pd.DataFrame(model.to_records() if model else [])

    def plot(self, out: str | Path | None = None) -> Graphs:
        """Draw the graphs, which a notebook displays. With `out`, save them in that directory."""
        return draw_graphs(self, out)

    def explain(
        self,
        pair: Sequence[str] | None = None,
        only: str | Sequence[str] | None = None,
        all_jobs: bool = False,
        focus: str | None = None,
    ) -> Explanation:
        """Return which variant is best, why the others are slower, and the remedies.

        `pair`, such as ("i:4", "nn:4"), explains the time ratio of two points instead. `only`
        selects points, as in "layer=14". `all_jobs` covers every problem, not just the slowest.
        `focus` names a function, and restricts the times and causes to the samples under it.
        """
        return explain(self, pair, only, all_jobs, focus)

    def _build_summary(self) -> Summary:
        if layer_summary := build_layer_summary(self):
            return layer_summary
        summary = summarize_run(self)
        if any(self.df[name].nunique() > 1 for name in ("compiler", "flags", *self.params)):
            findings = self.explain().of_kind("setting")
            summary.notes.extend(f"{finding.heading}." for finding in findings)
        return summary

    def __repr__(self) -> str:
        return str(self._build_summary())

    def _repr_html_(self) -> str:
        return render_results_html(self._build_summary(), self.graphs)


def load(path: str | Path | pd.DataFrame) -> Results:
    """Read a results directory, a CSV, the lab's table, or a DataFrame with a table's columns."""
    data = read_frame(path) if isinstance(path, pd.DataFrame) else read_results(path)
    return Results(**vars(data))
