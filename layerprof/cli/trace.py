from pathlib import Path
from typing import Annotated

import typer


def trace(
    config: Annotated[
        str, typer.Argument(metavar="CONFIG", help="A TOML file, or the name of a built-in config.")
    ],
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="The directory in which results/ and plots/ are written."),
    ] = Path(),
    impl: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="The variants to trace, as in b,nn."),
    ] = None,
    threads: Annotated[
        list[str] | None,
        typer.Option(metavar="COUNTS", help="The thread counts to trace, as in 1,4."),
    ] = None,
    window: Annotated[
        str | None,
        typer.Option(
            metavar="START:STOP",
            help="The range of accesses in the close-up picture, as in 50M:50.2M. The default is a "
            "short range after the middle of the call.",
        ),
    ] = None,
    color: Annotated[
        str | None,
        typer.Option(
            metavar="MODE",
            help="Color the accesses by `thread` or by `miss`. The default is by thread, if "
            "several threads work.",
        ),
    ] = None,
) -> None:
    """Trace every memory access of a kernel.

    It reports working sets, the causes of cache misses, and data races, and draws the accesses. The
    exit status is 1 after a race, a stray write, a crash or a timeout.
    """
    from layerprof.api.trace import trace as run_trace

    options = {"impl": impl, "threads": threads}
    keys = {key: _parse_values(texts) for key, texts in options.items() if texts}
    traced = run_trace(config, out=out, window=window, color=color, progress=True, **keys)
    print(traced)
    print(f"\nTable: {traced.directory / 'trace.csv'}")
    print(f"Pictures: {out / 'plots' / traced.name / 'memory'}")
    if traced.report:
        print(f"Report: {traced.report}")
    if traced.failed:
        raise typer.Exit(1)


def _parse_values(texts: list[str]) -> list[int | str]:
    words = [word.strip() for word in ",".join(texts).split(",")]
    return [int(word) if word.isdecimal() and len(word) < 20 else word for word in words]
