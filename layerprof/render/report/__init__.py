"""The report: a single self-contained HTML page."""

from collections.abc import Sequence
from pathlib import Path

from layerprof.base.errors import InputError
from layerprof.base.files import make_directory, replace_file
from layerprof.render.graphs import Graph
from layerprof.store.run_data import RunData


def write_report(data: RunData, graphs: Sequence[Graph], path: str | Path) -> None:
    """Write the report of `data` to the file `path`. The first of `graphs` is the main one."""
    from layerprof.render.report.page import render_page  # the import compiles the template

    make_directory(Path(path).parent)
    if Path(path).is_dir():
        raise InputError(f"cannot write the report to {path}: it is a directory; name a file")
    replace_file(Path(path), render_page(data, graphs))
