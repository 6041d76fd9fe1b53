"""Graphs of stored results."""

from pathlib import Path
from typing import TYPE_CHECKING

from layerprof.render.graphs.directory import replace_graphs
from layerprof.render.graphs.graph import Graph, Graphs

if TYPE_CHECKING:
    from layerprof.store.run_data import RunData

__all__ = ["Graph", "Graphs", "draw_graphs", "replace_graphs"]


def draw_graphs(data: "RunData", directory: str | Path | None = None) -> Graphs:
    """Draw the graphs of a run. If `directory` is given, they replace its previous graphs."""
    from layerprof.render.graphs.selection import render_run_graphs  # matplotlib imports slowly

    graphs = render_run_graphs(data)
    if directory is not None:
        replace_graphs(Path(directory), graphs)
    return graphs
