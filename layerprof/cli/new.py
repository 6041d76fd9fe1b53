import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from layerprof.base.errors import InputError


def new(
    layer_type: Annotated[
        str,
        typer.Argument(
            metavar="KIND", help="A layer type such as fc or conv, or `step`, or `workload`."
        ),
    ],
    function: Annotated[
        str,
        typer.Argument(
            metavar="FUNCTION",
            help="activate, calc_grads, fix_weights, a comma-separated list of them, or all. After "
            "`step` or `workload`, give NAME in its place.",
        ),
    ],
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="The name of the variant and of its files.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model", metavar="MODEL", help="The model of a `step`. The default is mininet."
        ),
    ] = None,
) -> None:
    """Write NAME.cpp and NAME.toml, a kernel for you to edit.

    For a variant of a layer's function: `layerprof new fc calc_grads mine`

    For every function of a training step: `layerprof new step mine`

    For any other OpenMP code: `layerprof new workload mine`
    """
    from layerprof.api import starter
    from layerprof.base import native
    from layerprof.toolchain import compiler

    if (layer_type in ("workload", "step")) != (name is None):
        raise InputError(
            "write `new LAYER_TYPE FUNCTION NAME`, `new step NAME` or `new workload NAME`"
        )
    if model is not None and layer_type != "step":
        raise InputError("--model is only for `new step NAME`")
    if layer_type == "step":
        files = starter.generate_step_files(model or "mininet", function.removesuffix(".cpp"))
        header = "layers"
    elif name is None:
        files = starter.generate_workload_files(function.removesuffix(".cpp"))
        header = "harness/workloads/workload.hpp"
    else:
        files = starter.generate_variant_files(layer_type, function, name.removesuffix(".cpp"))
        header = starter.get_layer_header(starter.resolve_layer_type(layer_type))
    starter.write_new_files(files, Path())
    source, config = files
    print(f"Wrote {source} and {config}. What the code can use is in")
    print(f"  {native.get_directory() / 'include' / header}")
    argument = f"./{config}" if config.startswith(("-", "~")) else config
    print(f"Measure it with: layerprof run {shlex.quote(argument)}", flush=True)
    try:
        compiler.precompile_headers(Path(source).resolve())
    except InputError as error:
        print(f"layerprof: {error}", file=sys.stderr)
