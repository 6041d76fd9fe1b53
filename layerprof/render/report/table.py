"""The model of a sortable table in the report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

MAX_ROWS = 2500
MAX_EXPANDED_ROWS = 32  # a longer table is initially collapsed
WRAP_WIDTH = 16  # in characters; longer text wraps


class Heading(NamedTuple):
    """The heading of a column."""

    name: str
    flag: str = ""  # the source of its values, such as "simulated"
    meaning: str = ""  # shown as a tooltip
    numeric: bool = False

    @property
    def label(self) -> str:
        """The name and the flag on one line, for narrow screens."""
        return f"{self.name} ({self.flag})" if self.flag else self.name


class Cell(NamedTuple):
    """The content of a cell."""

    text: str
    value: float | None = None  # the sort key of a number
    detail: str = ""  # shown in small print below the text
    link: str | None = None  # the id of an element of the page


class TableColumn(NamedTuple):
    """A heading and the cells below it."""

    heading: Heading
    cells: list[Cell]


@dataclass
class Table:
    """A table, followed by its caption and numbered notes."""

    title: str
    caption: str
    headings: list[Heading]
    rows: list[list[Cell]]
    notes: Sequence[str] = ()

    @classmethod
    def from_columns(
        cls, title: str, caption: str, columns: Iterable[TableColumn], notes: Sequence[str] = ()
    ) -> "Table":
        """Build a table from those of `columns` that have text in at least one cell."""
        columns = [column for column in columns if any(cell.text for cell in column.cells)]
        rows = [list(row) for row in zip(*(column.cells for column in columns), strict=True)]
        return cls(title, caption, [column.heading for column in columns], rows, notes)

    @property
    def is_short(self) -> bool:
        """Whether the table is initially expanded."""
        return len(self.rows) <= MAX_EXPANDED_ROWS

    @property
    def width(self) -> int:
        """The width in characters, including padding. The style sheet scales the font by it."""

        def get_cell_width(cell: Cell) -> int:
            return len(cell.text) if cell.value is not None else min(WRAP_WIDTH, len(cell.text))

        return sum(
            2 + max(len(name), len(flag), *(get_cell_width(row[index]) for row in self.rows))
            for index, (name, flag, *_) in enumerate(self.headings)
        )
