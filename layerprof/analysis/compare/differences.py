"""Differences between two runs other than their times: machine, software, settings and sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from layerprof.analysis.compare.matching import Matching
from layerprof.store.cases import is_timed
from layerprof.store.rows import ResultRow
from layerprof.store.run_data import RunData
from layerprof.store.run_file import get_commands

CPU_COUNT_KEYS = ("usable_cpus", "cores")
HARDWARE_KEYS = ("cpu", *CPU_COUNT_KEYS, "caches")


class Difference(NamedTuple):
    """A key of run.json, a column or a variant, with its unequal values in the two runs."""

    name: str
    old: Any
    new: Any


class CountSources(NamedTuple):
    """The sources of a count in the two rows of a pair.

    A source is None if the row has no count, and empty if the table does not state it.
    """

    column: str  # "IC" or "cycles"
    old: str | None
    new: str | None


@dataclass(frozen=True)
class RunDifferences:
    """Everything besides the code that may have affected a comparison."""

    hardware: list[Difference] | None  # None if a run does not describe its machine
    nodes: Difference | None  # sorted host names
    software: list[Difference]
    commands: list[Difference]  # argument lists, by variant
    settings: list[Difference]
    count_sources: list[CountSources]  # each combination that occurs, equal sources included
    has_calibration: bool  # every timed row has `core_pace`


def find_run_differences(old: RunData, new: RunData, matching: Matching) -> RunDifferences:
    """Compare the runs' metadata, and the settings and sources of their timed pairs."""
    timed_pairs = [pair for pair in matching.pairs if all(map(is_timed, pair))]
    has_machines = old.run.get("machine") and new.run.get("machine")
    old_nodes, new_nodes = (sorted(set(data.df["node"].dropna())) for data in (old, new))
    has_other_nodes = old_nodes and new_nodes and old_nodes != new_nodes
    count_sources = (
        CountSources(column, _get_source(old_row, column), _get_source(new_row, column))
        for column in ("IC", "cycles")
        for old_row, new_row in timed_pairs
    )
    return RunDifferences(
        hardware=_find_key_differences(old, new, "machine", HARDWARE_KEYS)
        if has_machines
        else None,
        nodes=Difference("node", old_nodes, new_nodes) if has_other_nodes else None,
        software=[
            *_find_key_differences(old, new, "machine", ["system"]),
            *_find_key_differences(old, new, "build"),
        ],
        commands=find_command_differences(old, new),
        settings=[
            Difference(name, old_row.get_value(name), new_row.get_value(name))
            for old_row, new_row in timed_pairs
            for name in matching.setting_columns
            if old_row.get_value(name) != new_row.get_value(name)
        ],
        count_sources=list(dict.fromkeys(count_sources)),
        has_calibration=all(row.core_pace for pair in timed_pairs for row in pair),
    )


def has_other_processor(
    differences: RunDifferences, old_row: ResultRow, new_row: ResultRow
) -> bool:
    """Return whether the two rows of a point ran on different processors.

    The number of CPUs or cores matters only to a team that exceeds it on one of the machines.
    """
    thread_count = new_row.omp_threads * (new_row.ranks or 1)
    return old_row.device_name != new_row.device_name or any(
        name not in CPU_COUNT_KEYS or thread_count > min(old, new)
        for name, old, new in differences.hardware or ()
    )


def find_command_differences(old: RunData, new: RunData) -> list[Difference]:
    """Return the variants of both runs whose command lines differ."""
    old_commands = get_commands(old.run)
    return [
        Difference(name, old_commands[name], arguments)
        for name, arguments in get_commands(new.run).items()
        if old_commands.get(name, arguments) != arguments
    ]


def _find_key_differences(
    old: RunData, new: RunData, section: str, keys: Sequence[str] = ()
) -> list[Difference]:
    """Compare `keys`, by default all, in a `section` of run.json. Absent keys are ignored."""
    old_values, new_values = old.run.get(section, {}), new.run.get(section, {})
    return [
        Difference(key, old_values[key], new_values[key])
        for key in keys or old_values
        if key in old_values and key in new_values and old_values[key] != new_values[key]
    ]


def _get_source(row: ResultRow, column: str) -> str | None:
    return (row.get_value(f"{column}_source") or "") if row.get_value(column) else None
