"""Phrases that several findings share."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath

from layerprof.analysis.explain.lines import LineCount, SourceLine
from layerprof.analysis.explain.location import Location
from layerprof.base.formatting import format_count, format_percent
from layerprof.base.units import format_quantity, format_seconds, format_seconds_range
from layerprof.store.cases import Series
from layerprof.store.profile import format_function
from layerprof.store.rows import LineRow, TimedRow

MAX_CODE_LENGTH = 72
BREAK_TIE = "To break the tie, raise `budget` and run on an idle machine."
RUN_WHEN_IDLE = "Stop other programs, and run again."


def join_lines(lines: Iterable[str]) -> str:
    """Return a finding's text. Empty strings, for statements that do not apply, are dropped."""
    return "\n".join(filter(None, lines))


def join_sentences(sentences: Iterable[str]) -> str:
    """Join `sentences` with spaces, without empty strings or duplicates."""
    return " ".join(dict.fromkeys(filter(None, sentences)))


def format_threads(count: int) -> str:
    return format_count(count, "thread")


def format_series(series: Series) -> str:
    return f"{series.impl} ({series.setting})" if series.setting else series.impl


def format_time(row: TimedRow) -> str:
    """Return ET, with its interval if one was measured."""
    if not (row.ET_low and row.ET_high):
        return format_seconds(row.ET)
    return f"{format_seconds(row.ET)} ({format_seconds_range(row.ET_low, row.ET_high)})"


def format_fractions(fractions: Mapping[str, float]) -> str:
    return "; ".join(f"{format_percent(fraction)} {name}" for name, fraction in fractions.items())


def format_signed_sum(terms: Mapping[str, float]) -> str:
    """Return the named `terms` as in `0.50 locks − 0.10 imbalance`."""
    parts = (f"{'+' if v > 0 else '−'} {abs(v):.2f} {name}" for name, v in terms.items())
    return " ".join(parts).removeprefix("+ ")


def format_location(location: Location | None) -> str:
    """Return `file:line`, or else the function or the library; empty if `location` is None."""
    if location is None:
        return ""
    if location.line:
        text = f"{location.file}:{location.line}"
    elif location.file:
        row = LineRow(file=location.file, function=location.function, library=location.library)
        text = format_function(row)
    else:
        text = location.library or ""
    return f"{text} ({location.callee})" if location.callee else text


def format_source_line(source: SourceLine) -> str:
    """Return the line's location, with its code if that is stored."""
    text = PurePath(source.file).name + (f":{source.line}" if source.line else "")
    if code := source.code:
        text += (
            f" `{code if len(code) <= MAX_CODE_LENGTH else code[: MAX_CODE_LENGTH - 3] + '...'}`"
        )
    return f"{text} (in the {source.directive} section)" if source.directive else text


def format_added_lines(lines: Sequence[LineCount]) -> str:
    """Return a sentence on the lines that add instructions; empty if there are none."""
    parts = (f"{format_quantity(ln.count)} at {format_source_line(ln.source)}" for ln in lines)
    return f"The lines that add most: {'; '.join(parts)}." if lines else ""
