from pathlib import Path
from typing import Annotated

import typer


def tune(
    config: Annotated[
        str, typer.Argument(metavar="CONFIG", help="A TOML file, or the name of a built-in config.")
    ],
    only: Annotated[
        str, typer.Option(metavar="VARIANTS", help="The variants to tune, as in mine,tiled.")
    ] = "",
    vary: Annotated[
        str,
        typer.Option(
            metavar="PARAMS",
            help="Parameters that look like problem sizes but leave the work unchanged, so that "
            "they are tuned too.",
        ),
    ] = "",
    max_deviation: Annotated[
        float,
        typer.Option(
            metavar="FRACTION",
            help="How far a change may move the result, relative to its largest value, as in 1e-6. "
            "With 0, the result must stay bit-identical.",
        ),
    ] = 0,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The directory in which tuning/ is written.")
    ] = Path(),
) -> None:
    """Search for the fastest compiler flags and OpenMP settings.

    It reports the gain of each change, and writes NAME-tuned.toml. The exit status is 1 if a
    variant fails at its initial settings or has a data race.
    """
    from layerprof.api.tune import tune as search

    tuning = search(
        config,
        only=_parse_names(only),
        vary=_parse_names(vary),
        max_deviation=max_deviation,
        out=out,
    )
    print(tuning)
    raise typer.Exit(tuning.exit_status)


def _parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
