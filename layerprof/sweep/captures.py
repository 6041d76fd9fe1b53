"""Turns the values that each round captured from a program's output into a point's columns."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

from layerprof.store.captures import get_interval_columns
from layerprof.store.notes import Note, Reason
from layerprof.store.rows import SampleRow
from layerprof.sweep import sampling
from layerprof.sweep.point_result import PointResult


def record_captures(
    result: PointResult, sample: SampleRow, captures: Mapping[str, float | Note]
) -> None:
    """Store one round's values in `sample`. The first round that lacks a value gives its note."""
    for name, value in captures.items():
        if not isinstance(value, Note):
            sample.set_value(name, value)
        elif not any(name in note.columns for note in result.notes):
            result.add_note(value.for_columns(name, *get_interval_columns(name), label=name))


def summarize_captures(
    result: PointResult, undisturbed: Sequence[SampleRow], names: Iterable[str]
) -> None:
    """Estimate each capture as ET is estimated. It stays empty if any round lacks it."""
    for name in names:
        all_values = [sample.get_value(name) for sample in result.samples]
        if None in all_values:
            continue
        values = [sample.get_value(name) for sample in undisturbed]
        low_column, high_column = get_interval_columns(name)
        if len(all_values) < sampling.MIN_ROUNDS_FOR_INTERVAL:
            result.row.set_value(name, statistics.median(values))
            note = Reason.FEW_ROUNDS.make_note()
            result.add_note(note.for_columns(low_column, high_column, label=f"interval of {name}"))
        else:
            low, median, high = sampling.estimate_median(values, all_values)
            result.row.update({low_column: low, name: median, high_column: high})
