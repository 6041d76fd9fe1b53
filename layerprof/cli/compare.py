from pathlib import Path
from typing import Annotated

import typer


def compare(
    old: Annotated[
        Path,
        typer.Argument(
            metavar="OLD",
            help="A config, a results directory or a CSV file. Without NEW, a directory is "
            "compared with its previous run.",
        ),
    ],
    new: Annotated[
        Path | None,
        typer.Argument(metavar="NEW", help="A config if OLD is one, and otherwise a stored run."),
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT",
            help="The smallest change that counts. The default is 2% for two configs, and 5% for "
            "stored runs.",
        ),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="The time limit for each pair of points of two configs."
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The directory in which comparisons/ is written.")
    ] = Path(),
    as_json: Annotated[bool, typer.Option("--json", help="Print the comparison as JSON.")] = False,
) -> None:
    """Test whether code has become slower.

    Two configs are timed together, and stored runs are compared as they are. The exit status is 1
    if a point is slower or has failed, and 3 if the comparison is inconclusive.
    """
    import json

    from layerprof.api.compare import compare as compare_runs

    comparison = compare_runs(old, new, threshold, out=out, budget=budget)
    print(json.dumps(comparison.to_dict(), indent=2) if as_json else comparison)
    raise typer.Exit(comparison.exit_status)
