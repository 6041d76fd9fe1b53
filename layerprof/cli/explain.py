from pathlib import Path
from typing import Annotated

import typer


def explain(
    results: Annotated[
        Path,
        typer.Argument(
            metavar="RESULTS", help="A results directory, a CSV file or the lab's table."
        ),
    ],
    pair: Annotated[
        tuple[str, str] | None,
        typer.Option(
            metavar="POINT POINT",
            help="Split the ratio of two points' times into instruction count, cycles per "
            "instruction and cycle time. A point is VARIANT:THREADS, with further axes if it needs "
            "them, as in i:4 or tiled:4:tile=8.",
        ),
    ] = None,
    only: Annotated[
        str | None,
        typer.Option(
            metavar="FILTER",
            help="Select variants, as in baseline,nn, or values of axes, as in layer=14:dtype=f32.",
        ),
    ] = None,
    focus: Annotated[
        str | None,
        typer.Option(
            metavar="FUNCTION",
            help="Diagnose only the time under this function, or the parallel region at FILE:LINE.",
        ),
    ] = None,
    show_all: Annotated[bool, typer.Option("--all", help="Print every finding.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every finding as JSON.")] = False,
) -> None:
    """Report the best variant, and what limits each one."""
    import json

    from layerprof.render.explain import explain as explain_results
    from layerprof.store.reader import read_results

    explanation = explain_results(read_results(results), pair, only, show_all or as_json, focus)
    if as_json:
        print(json.dumps(explanation.to_dict(), indent=2))
    else:
        print(explanation.in_full() if show_all else explanation)
