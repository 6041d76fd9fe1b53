"""Queries on the tables of one point, as the fixture `measure` returns them."""

from layerprof.store.notes import Reason


def get_reasons(tables):
    """Return the reason of each note."""
    return [Reason.from_name(row["reason"]) for row in tables["notes"]]


def find_note(tables, column):
    """Return the reason and the text of the only note that explains why `column` is empty."""
    (row,) = (row for row in tables["notes"] if column in (row.get("columns") or "").split())
    return Reason.from_name(row["reason"]), row["text"]
