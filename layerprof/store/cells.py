"""Converts values to CSV cells that a spreadsheet does not evaluate as formulas, and back."""

import math

ESCAPE = "'"
_ESCAPED_PREFIXES = ("=", "+", "-", "@", ESCAPE)


def to_cell(value: object) -> str:
    """Return the cell for `value`. None and non-finite numbers give an empty cell."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, str):
        line = " ".join(value.splitlines())  # with one line per row, truncation is detectable
        return ESCAPE + line if line.lstrip().startswith(_ESCAPED_PREFIXES) else line
    return str(value)


def from_cell(text: str) -> str:
    """Remove the escape character that `to_cell` adds."""
    is_escaped = text.startswith(ESCAPE) and text[1:].lstrip().startswith(_ESCAPED_PREFIXES)
    return text[1:] if is_escaped else text
