import os
from pathlib import Path
from typing import Annotated, Any

import typer


def train(
    config: Annotated[
        str,
        typer.Argument(
            metavar="CONFIG", help="A TOML file, or a built-in name such as lenet-fashion."
        ),
    ],
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="The directory in which results/ and plots/ are written."),
    ] = Path(),
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="The data set: a directory of IDX files, or an .npz file."
        ),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(metavar="COUNT", help="The number of epochs.")
    ] = None,
) -> None:
    """Train a classifier, and plot its loss and accuracy.

    Options override the config. The exit status is 1 if training diverges.
    """
    # libgomp's threads spin for milliseconds by default. On a loaded machine, they then occupy
    # the CPU that the awaited thread needs. libgomp reads this variable once, when it is loaded.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    from layerprof import training

    options: dict[str, Any] = {"data": data, "epochs": epochs}
    training.train(
        config, out=out, **{k: value for k, value in options.items() if value is not None}
    )
