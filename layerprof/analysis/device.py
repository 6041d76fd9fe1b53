"""Separates GPU points from CPU points, and finds the problem size at which the GPU is faster."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from layerprof.base.sequences import group_by
from layerprof.store.cases import Case, describe_row, find_fastest
from layerprof.store.rows import ResultRow, TimedRow


def is_on_gpu(row: ResultRow) -> bool:
    """Return whether the point runs on a GPU."""
    return row.subject.runs_on_gpu


def select_gpu_points(case: Case) -> Case:
    """Return `case` with only its GPU points. The result may have no rows."""
    return dataclasses.replace(case, rows=list(filter(is_on_gpu, case.rows)))


def select_cpu_points(case: Case) -> Case:
    """Return `case` with only its CPU points. The result may have no rows."""
    rows = list(itertools.filterfalse(is_on_gpu, case.rows))
    return case if len(rows) == len(case.rows) else dataclasses.replace(case, rows=rows)


class DeviceComparison(NamedTuple):
    """The fastest CPU point and the fastest GPU point at each value of one size parameter."""

    axis: str  # the column of the size parameter
    label: str  # the values of the other problem parameters, if the sweep varies any
    cpu: dict[float, TimedRow]  # by size, ascending
    gpu: dict[float, TimedRow]

    @property
    def crossover(self) -> float | None:
        """The size from which the GPU, transfers included, is faster with disjoint intervals."""
        sizes = list(itertools.takewhile(self._is_gpu_faster, reversed(self.gpu)))
        return sizes[-1] if sizes else None

    def _is_gpu_faster(self, size: float) -> bool:
        gpu, cpu = self.gpu[size], self.cpu[size]
        return (gpu.ET_high or gpu.ET) < (cpu.ET_low or cpu.ET)


def compare_devices_by_size(cases: Sequence[Case]) -> list[DeviceComparison]:
    """Compare the devices along the numeric problem parameter with the most distinct values.

    Returns one comparison for each combination of the other problem parameters that has times
    from both devices at several sizes.
    """
    mixed_cases = [
        case
        for case in cases
        if select_gpu_points(case).timed and select_cpu_points(case).fitting.timed
    ]
    columns = mixed_cases[0].distinguishing_columns if mixed_cases else []
    sizes = {
        name: values
        for name in columns
        for values in [{case.rows[0].get_value(name) for case in mixed_cases}]
        if name != "layer" and all(isinstance(size, int | float) and size > 0 for size in values)
    }
    if not sizes:
        return []
    axis = max(sizes, key=lambda name: len(sizes[name]))
    other_columns = [name for name in columns if name != axis]

    def get_size(case: Case) -> float:
        size: float = case.rows[0].get_value(axis)
        return size

    mixed_cases.sort(key=get_size)
    groups = group_by(mixed_cases, lambda case: describe_row(case.rows[0], other_columns))
    return [
        DeviceComparison(
            axis,
            label,
            {get_size(case): find_fastest(select_cpu_points(case).timed) for case in group},
            {get_size(case): find_fastest(select_gpu_points(case).timed) for case in group},
        )
        for label, group in groups.items()
        if len(group) > 1
    ]
