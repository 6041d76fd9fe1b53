from typing import Annotated

import typer

from layerprof.base import limits


def describe(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="mininet, lenet, or a TOML file with a model.")
    ],
    batch: Annotated[
        int, typer.Option(metavar="SIZE", min=1, max=limits.TENSOR_EXTENT, help="The batch size.")
    ] = 4,
    dtype: Annotated[
        str, typer.Option(metavar="TYPE", help="The element type: f64 or f32.")
    ] = "f64",
) -> None:
    """List a model's layers, shapes, memory and variants."""
    from layerprof.api.describe import describe_model
    from layerprof.config.model import load_model

    print(describe_model(load_model(model), batch, dtype))
