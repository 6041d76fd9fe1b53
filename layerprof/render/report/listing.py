"""Source listings, annotated with a point's time, instructions and misses per line."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.base.units import format_quantity
from layerprof.store.profile import OMITTED_LINE, excerpt_source, format_line
from layerprof.store.rows import LineRow

MAX_FULL_LISTING_LINES = 50  # a longer file is reduced to the context of its hot lines
HOT_FRACTION = 0.01  # a line or file is hot if it has this fraction of any measure
MAX_FILES = 4
MAX_OTHER_LOCATIONS = 8
# By measure: its alternative columns in lines.csv, each with the source that its heading shows.
MEASURES = {
    "time": {"time": "sampled"},
    "instructions": {
        "translated_IC": "translated",
        "valgrind_IC": "Valgrind",
        "block_IC": "basic blocks",
    },
    "L1 misses": {"simulated_misses": "simulated"},
}


class Line(NamedTuple):
    """One line of a listing."""

    number: int | None  # None for omitted lines, and for a location without source text
    text: str
    values: list[str]  # one formatted value per measure
    fraction: float = 0  # of the first measure


class Listing(NamedTuple):
    """The lines of one file, or the locations that are in no listed file."""

    file: str  # empty for the other locations
    headings: dict[str, str]  # each measure's source
    lines: list[Line]


class _Totals:
    """The sum of each available measure over one point's `rows` of lines.csv."""

    def __init__(self, rows: Sequence[LineRow]) -> None:
        self.headings: dict[str, str] = {}
        self._totals: dict[str, float] = {}
        for measure, columns in MEASURES.items():
            for column, source in columns.items():
                if measure not in self.headings and (total := _sum_column(rows, column)):
                    self.headings[measure], self._totals[column] = source, total

    def compute_max_fraction(self, rows: Sequence[LineRow]) -> float:
        """Return the largest fraction of any measure that `rows` account for."""
        fractions = (_sum_column(rows, name) / total for name, total in self._totals.items())
        return max(fractions, default=0)

    def is_hot(self, rows: Sequence[LineRow]) -> bool:
        return self.compute_max_fraction(rows) >= HOT_FRACTION

    def annotate_line(self, number: int | None, text: str, rows: Sequence[LineRow]) -> Line:
        """Return a line with the sums of `rows`: time as a percentage, and counts as they are."""
        values, fractions = [], []
        for name, total in self._totals.items():
            value = _sum_column(rows, name)
            cell = fmt.format_percent(value / total) if name == "time" else format_quantity(value)
            values.append(cell if value else "")
            fractions.append(value / total)
        return Line(number, text, values, fractions[0] if fractions else 0)


def build_plain_listing(file: str, source: str) -> Listing:
    """Return the listing of `source` without annotations."""
    return Listing(file, {}, [Line(number, text, []) for number, text in _enumerate_lines(source)])


def build_annotated_listings(rows: Sequence[LineRow], sources: Mapping[str, str]) -> list[Listing]:
    """Return a listing for each hot file in `sources`, and one for the other hot locations."""
    totals = _Totals(rows)
    rows_by_file = group_by(
        (row for row in rows if row.line and row.file in sources), lambda row: row.file
    )
    files = [file for file, file_rows in rows_by_file.items() if totals.is_hot(file_rows)]
    files.sort(key=lambda file: -totals.compute_max_fraction(rows_by_file[file]))
    files = files[:MAX_FILES]
    listings = [_annotate_file(file, sources[file], rows_by_file[file], totals) for file in files]

    other_rows = (row for row in rows if not (row.line and row.file in files))
    other_lines = [
        totals.annotate_line(None, location, location_rows)
        for location, location_rows in group_by(other_rows, format_line).items()
        if totals.is_hot(location_rows)
    ]
    if other_lines:
        other_lines.sort(key=lambda line: -line.fraction)
        listings.append(Listing("", totals.headings, other_lines[:MAX_OTHER_LOCATIONS]))
    return listings


def _annotate_file(file: str, source: str, rows: Iterable[LineRow], totals: _Totals) -> Listing:
    rows_by_line = group_by(rows, lambda row: row.line)
    if len(_split_lines(source)) > MAX_FULL_LISTING_LINES:
        numbers = list(filter(None, rows_by_line))
        hot_numbers = [number for number in numbers if totals.is_hot(rows_by_line[number])]
        source = excerpt_source(source, hot_numbers or numbers)
    lines = [
        totals.annotate_line(number, text, rows_by_line.get(number, ()))
        for number, text in _enumerate_lines(source)
    ]
    return Listing(file, totals.headings, lines)


def _split_lines(source: str) -> list[str]:
    """Split at newlines only, as compilers do; `splitlines` would also split at form feeds."""
    return source.removesuffix("\n").split("\n")


def _enumerate_lines(source: str) -> list[tuple[int | None, str]]:
    """Return each line with its number. Consecutive omitted lines become one, with no number."""
    lines: list[tuple[int | None, str]] = []
    for number, text in enumerate(_split_lines(source), 1):
        if text != OMITTED_LINE:
            lines.append((number, text))
        elif not lines or lines[-1][0]:
            lines.append((None, text))
    return lines


def _sum_column(rows: Iterable[LineRow], column: str) -> float:
    return float(sum(row.get_value(column) or 0 for row in rows))
