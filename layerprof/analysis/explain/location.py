"""The position in the code that a cause is attributed to."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Self

from layerprof.store.rows import LineRow, LocationRow, LoopRow


@dataclass(frozen=True)
class Location:
    """A source line; or, for code without line tables, a function or an entire library."""

    file: str = ""  # the base name; empty for an entire library
    line: int | None = None
    function: str | None = None
    library: str | None = None
    callee: str | None = None  # the library function that is called here

    @classmethod
    def from_row(cls, row: LocationRow) -> Self:
        """Return the location of a line, loop, call or region. Rows of one line compare equal."""
        file = PurePath(row.file).name
        if row.line:
            return cls(file, row.line)
        # The `library` of a call holds the callee, and not the calling function.
        library = row.library if isinstance(row, LineRow | LoopRow) else None
        return cls(file, None, row.function, library)
