"""The options for a trace's images."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from layerprof.base.errors import InputError, make_choice_error

COLORS = ("thread", "miss")
Window = tuple[int, int]


class TraceOptions(NamedTuple):
    """The options of a trace. The field names are keys of `trace` in trace.json."""

    window: Window | None = None  # the close-up's start and stop, in accesses
    color: str | None = None
    pictured_points: int = 32  # only this many points get images


def parse_color(color: str | None) -> str | None:
    """Return `color`, or raise InputError unless it is None or one of COLORS."""
    if color is not None and color not in COLORS:
        raise make_choice_error("color", color, COLORS)
    return color


def parse_window(window: str | Sequence[float] | None) -> Window | None:
    """Parse "START:STOP" or a pair of counts. A count may have the suffix k, M or G."""
    if window is None:
        return None
    try:
        start, stop = map(
            _parse_count, re.split("[:-]", window) if isinstance(window, str) else window
        )
    except (TypeError, ValueError, OverflowError):
        start = stop = 0
    if not 0 <= start < stop < 2**62:
        raise InputError(
            f"window = {window!r} is not valid; it must be a start and a later stop, counted in "
            'accesses, as in "0:20000" or "50M:50.2M"'
        )
    return start, stop


def _parse_count(value: object) -> int:
    text = str(value).strip().lower().replace(",", "")
    scale = {"k": 10**3, "m": 10**6, "g": 10**9}.get(text[-1:], 1)
    return round(float(text if scale == 1 else text[:-1]) * scale)
