from typing import Annotated

import typer


def inspect(
    kernel: Annotated[
        str,
        typer.Argument(metavar="KERNEL", help="A source file, or the name of a built-in variant."),
    ],
    assembly: Annotated[
        bool, typer.Option("--assembly", "-S", help="Show the machine code, under its source.")
    ] = False,
    flags: Annotated[
        str,
        typer.Option(metavar="OPTIONS", help="Additional compiler options, as in --flags=-mavx2."),
    ] = "",
    dtype: Annotated[
        str, typer.Option(metavar="TYPE", help="The element type: f64 or f32.")
    ] = "f64",
    layer_type: Annotated[
        str, typer.Option(metavar="NAME", help="The layer type of a built-in variant.")
    ] = "fc_layer_t",
    function: Annotated[
        str, typer.Option(metavar="NAME", help="The function of a built-in variant.")
    ] = "calc_grads",
) -> None:
    """Show a kernel's vectorized loops, or its assembly."""
    from layerprof.api import inspection

    result = inspection.inspect(
        kernel, flags=flags, dtype=dtype, layer_type=layer_type, function=function
    )
    print(result.assembly if assembly else result)
