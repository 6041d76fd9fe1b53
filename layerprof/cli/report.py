from pathlib import Path
from typing import Annotated

import typer


def report(
    results: Annotated[
        Path,
        typer.Argument(
            metavar="RESULTS", help="A results directory, a CSV file or the lab's table."
        ),
    ],
    file: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="The file to write. The default is report.html in the results directory, or "
            "NAME.report.html for a table.",
        ),
    ] = None,
) -> None:
    """Write the HTML report of stored results."""
    from layerprof.render.graphs import draw_graphs
    from layerprof.render.report import write_report
    from layerprof.store.reader import read_results

    data = read_results(results)
    if file is None:
        file = (
            data.directory / "report.html" if data.directory else Path(f"{data.name}.report.html")
        )
    write_report(data, draw_graphs(data), file)
    print(f"Report: {file}")
