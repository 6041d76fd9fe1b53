import contextlib
import functools
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from layerprof.base.errors import InputError
from layerprof.base.standard_input import open_redirected_input


def run(
    context: typer.Context,
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="CONFIG | -- PROGRAM [ARGS]...",
            help="A TOML file, or the name of a built-in config such as lab. After --, a program "
            "and its arguments.",
        ),
    ],
    threads: Annotated[
        str | None, typer.Option(metavar="COUNTS", help="The thread counts, as in 1,2,4.")
    ] = None,
    ranks: Annotated[
        str | None,
        typer.Option(metavar="COUNTS", help="The numbers of MPI processes of a program."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The name of the results directory."),
    ] = None,
    counters: Annotated[
        str | None,
        typer.Option(
            metavar="MODE",
            help="Where counts come from: auto, hardware or simulated. With time, nothing is "
            "counted, which is quickest.",
        ),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="The time limit of one call, or of one run of a program."
        ),
    ] = None,
    stdin: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="The standard input of every run of a program. Use - to pipe it in.",
        ),
    ] = None,
    prepare: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND", help="An untimed command to run before every run of a program."
        ),
    ] = None,
    check: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            help="A command that checks a program's first run, and reads its output.",
        ),
    ] = None,
    exit_codes: Annotated[
        str | None,
        typer.Option(
            metavar="CODES", help="A program's exit statuses that mean success, as in 0,1."
        ),
    ] = None,
    capture: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=PATTERN",
            help="Store a number that a program prints as the column NAME. PATTERN is a regular "
            "expression with one group. This option may be repeated.",
        ),
    ] = None,
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="The directory in which results/ and plots/ are written."),
    ] = Path(),
    no_graphs: Annotated[
        bool, typer.Option("--no-graphs", help="Write the tables and the report, but no graphs.")
    ] = False,
) -> None:
    """Measure a config's variants, or a program.

    It writes the tables, the graphs and the report. Options override the config. The exit status is
    1 if a point failed.
    """
    from layerprof.api.run import run as run_sweep

    options: dict[str, Any] = {
        "name": name,
        "counters": counters,
        "timeout": timeout,
        "threads": _parse_integers("threads", threads),
        "ranks": _parse_integers("ranks", ranks),
        "stdin": stdin and Path(stdin).absolute(),  # a config's own paths start from its directory
        "prepare": prepare,
        "check": check,
        "exit_codes": _parse_integers("exit-codes", exit_codes),
        "captures": dict(map(_parse_capture, capture)) if capture else None,
    }
    config: str | dict[str, Any] = arguments[0]
    follows_separator = context.obj[-len(arguments) - 1 :] == ["--", *arguments]
    if is_program := follows_separator and not arguments[0].endswith(".toml"):
        program = re.sub(r"[^\w.-]", "_", Path(arguments[0]).name).strip("._-")[:24] or "program"
        config = {"name": program, "commands": {program: arguments}}
    elif len(arguments) > 1:
        raise InputError("run takes one config. To sweep a program, put -- before it")
    with contextlib.ExitStack() as cleanup:
        if stdin == "-" or (stdin is None and is_program):
            options["stdin"] = cleanup.enter_context(open_redirected_input(stdin == "-"))
        keys = {key: value for key, value in options.items() if value is not None}
        print_tables = functools.partial(print, flush=True)
        results = run_sweep(config, out=out, graphs=not no_graphs, on_tables=print_tables, **keys)
    print(f"\nTables: {results.directory}")
    if not no_graphs:
        print(f"Graphs: {out / 'plots' / results.name}")
    print(f"Report: {out / 'results' / results.name / 'report.html'}")
    if not results.df["status"].isin(("ok", "skipped")).all():
        raise typer.Exit(1)


def _parse_capture(text: str) -> tuple[str, str]:
    name, separator, pattern = text.partition("=")
    if not separator:
        raise InputError(f"--capture {text} is not valid; write NAME=PATTERN")
    return name, pattern


def _parse_integers(option: str, text: str | None) -> list[int] | None:
    if text is not None and not re.fullmatch(r"\s*\d+([,\s]+\d+)*\s*", text, re.ASCII):
        raise InputError(f"--{option} {text} is not valid; write numbers with commas, as in 1,2,4")
    return None if text is None else [int(count) for count in re.findall(r"\d+", text)]
