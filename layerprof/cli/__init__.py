"""The command line. Each module defines the command of the same name, and defers slow imports."""

import atexit
import gc
import importlib
import pkgutil
import sys
from typing import Annotated

import typer
from typer.core import TyperGroup

from layerprof.base.errors import LayerprofError
from layerprof.base.log import enable_verbose_logging


def build_command_group() -> TyperGroup:
    """Return the `layerprof` command, with a subcommand for each module of this package."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_handle_global_options)
    for module_info in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{module_info.name}")
        app.command(module_info.name)(getattr(module, module_info.name))
    group = typer.main.get_group(app)
    # Accept --verbose after the command's name too.
    (verbose_option,) = (option for option in group.params if option.name == "verbose")
    for command in group.commands.values():
        command.params.append(verbose_option)
    return group


def _handle_version(is_set: bool) -> None:
    if is_set:
        from importlib.metadata import version

        print("layerprof", version("layerprof"))
        raise typer.Exit


def _handle_verbose(context: typer.Context, is_set: bool) -> None:
    if is_set:
        context.with_resource(enable_verbose_logging())


def _handle_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_handle_version, is_eager=True, help="Print the version."
        ),
    ] = False,
    verbose: Annotated[
        bool,
        typer.Option(
            "--verbose",
            "-v",
            callback=_handle_verbose,
            expose_value=False,
            help="Log each stage, worker and command with its duration.",
        ),
    ] = False,
) -> None:
    """Profile threaded kernels, programs and neural-network layers.

    To try it, run `layerprof run lab` and then `layerprof explain results/lab`. To profile a
    program, run `layerprof run --threads 1,2 -- ./program`.
    """


def main(arguments: list[str] | None = None) -> None:
    """Run the command line on `arguments`, by default the process's, and exit."""
    atexit.register(gc.freeze)  # skips the final garbage collection of pandas and matplotlib
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        # `obj` gives commands the unparsed arguments, since the parser drops a `--`.
        build_command_group()(arguments, prog_name="layerprof", obj=list(arguments))
    except LayerprofError as error:
        print(f"layerprof: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"layerprof: {error}", file=sys.stderr)
        sys.exit(1)
