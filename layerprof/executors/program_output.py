"""Reads the numbers that `[captures]` select from the saved output of a program's runs."""

import math
import os
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from layerprof.config.commands import compile_capture
from layerprof.store.notes import Note, Reason

MAX_SEARCHED_BYTES = 2**24  # at each end of a stream


def read_captures(
    patterns: Mapping[str, str], output_directory: Path, run_count: int
) -> dict[str, float | Note]:
    """Return each capture's median over the runs, or the reason why one run has no value."""
    runs = [
        [_read_stream(output_directory / f"{index}.{name}") for name in ("stdout", "stderr")]
        for index in range(run_count)
    ]
    captures: dict[str, float | Note] = {}
    for name, pattern in patterns.items():
        try:
            captures[name] = statistics.median([find_number(pattern, texts) for texts in runs])
        except ValueError as error:
            captures[name] = Reason.NOT_CAPTURED.make_note(detail=error)
    return captures


def find_number(pattern: str, texts: Sequence[str]) -> float:
    """Return the last match in the first of `texts` that has one. Raises ValueError."""
    from layerprof.store.values import parse_number  # imports pandas

    for text in texts:
        if matches := compile_capture(pattern).findall(text):
            if math.isfinite(number := parse_number(matches[-1].strip(), ".")):
                return number
            raise ValueError(f"its pattern matched {matches[-1][:40]!r}, which is not a number")
    raise ValueError("its pattern matched nothing in the output of a run")


def _read_stream(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(2 * MAX_SEARCHED_BYTES)
        if file.read(1):
            file.seek(-MAX_SEARCHED_BYTES, os.SEEK_END)
            content = content[: content.rfind(b"\n") + 1] + file.read()
    return content.decode(errors="replace").replace("\r", "\n")
