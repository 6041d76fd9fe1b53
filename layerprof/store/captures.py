"""The columns of `[captures]`: numbers that a program prints."""

from collections.abc import Iterable, Mapping
from typing import Any

CAPTURE_SOURCE = (
    "Printed by the program"  # the origin of their values, as graphs and tables name it
)


def get_capture_names(run: Mapping[str, Any]) -> list[str]:
    """Return the names of the captures in `run`, the content of run.json."""
    return list(run.get("config", {}).get("captures", ()))


def get_interval_columns(name: str) -> tuple[str, str]:
    """Return the columns that hold the ends of the 95% interval of the column `name`."""
    return f"{name}_low", f"{name}_high"


def list_capture_columns(names: Iterable[str]) -> list[str]:
    """Return the columns of results.csv for the captures `names`."""
    return [column for name in names for column in (name, *get_interval_columns(name))]
