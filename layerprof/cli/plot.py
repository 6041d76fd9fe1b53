from pathlib import Path
from typing import Annotated

import typer

from layerprof.base.errors import LayerprofError


def plot(
    results: Annotated[
        Path,
        typer.Argument(
            metavar="RESULTS", help="A results directory, a CSV file or the lab's table."
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The directory in which plots/ is written.")
    ] = Path(),
) -> None:
    """Draw the graphs of stored results, as PNG and SVG."""
    from layerprof.store.reader import read_results

    data = read_results(results)

    from layerprof.render.graphs import draw_graphs

    directory = out / "plots" / data.name
    graphs = draw_graphs(data, directory)
    if not graphs:
        raise LayerprofError(graphs.note)
    print(f"Graphs, as PNG and SVG, in {directory}:")
    print("\n".join(f"  {graph.name}" for graph in graphs))
    if graphs.note:
        print(graphs.note)
