"""Findings about GPU points, which have times and peaks but no evidence for a cause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from layerprof.analysis.device import (
    DeviceComparison,
    compare_devices_by_size,
    is_on_gpu,
    select_cpu_points,
    select_gpu_points,
)
from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.roofline import Roof
from layerprof.base.sequences import group_by
from layerprof.store.cases import Case, find_fastest
from layerprof.store.rows import ResultRow, TimedRow


@dataclass(frozen=True)
class SkippedGpuPoints(FindingData):
    rows: list[ResultRow]  # all with the same note


@dataclass(frozen=True)
class Crossover(FindingData):
    comparison: DeviceComparison


@dataclass(frozen=True)
class GpuVariant:
    """A variant at the setting with the fastest kernels."""

    row: TimedRow
    roof: Roof | None
    roof_fraction: float | None


@dataclass(frozen=True)
class GpuRanking(FindingData):
    best: TimedRow  # by ET, transfers included
    best_on_cpu: TimedRow | None
    variants: list[GpuVariant]  # by kernel time
    is_transfer_bound: bool


@dataclass(frozen=True)
class GpuPair(FindingData):
    """Two points, of which at least one is on a GPU."""

    first: TimedRow
    second: TimedRow


def analyze_gpu_sweep(rows: Sequence[ResultRow], cases: Sequence[Case]) -> Iterator[FindingData]:
    """Yield the skipped GPU points, and the sizes from which the GPU is faster."""
    skipped = (row for row in rows if is_on_gpu(row) and row.status == "skipped")
    yield from map(SkippedGpuPoints, group_by(skipped, lambda row: row.note).values())
    yield from map(Crossover, compare_devices_by_size(cases))


def rank_gpu_points(case: Case) -> Iterator[GpuRanking]:
    """Yield the ranking of the case's GPU variants, if it has any."""
    if not (gpu_rows := select_gpu_points(case).timed):
        return
    best, cpu_rows = find_fastest(gpu_rows), select_cpu_points(case).fitting.timed
    # Where transfers dominate ET, their noise would decide between the settings.
    by_variant = group_by(sorted(gpu_rows, key=_get_kernel_seconds), lambda row: row.impl)
    yield GpuRanking(
        best,
        find_fastest(cpu_rows) if cpu_rows else None,
        [_locate_variant(group[0]) for group in by_variant.values()],
        is_transfer_bound=(best.transfer_time or 0) > _get_kernel_seconds(best),
    )


def _get_kernel_seconds(row: TimedRow) -> float:
    return row.device_time or row.ET


def _locate_variant(row: TimedRow) -> GpuVariant:
    """A point far above one roof lacks that peak, and its fraction of the other is meaningless."""
    fractions = []
    for roof, rate, peak in (
        (Roof.COMPUTE, row.flops_per_s, row.peak_flops),
        (Roof.MEMORY, row.bytes_per_s, row.peak_bandwidth),
    ):
        if rate and peak:
            fractions.append((rate / peak, roof))
        elif rate:
            return GpuVariant(row, None, None)
    if not fractions:
        return GpuVariant(row, None, None)
    fraction, nearest_roof = max(fractions)
    return GpuVariant(row, nearest_roof, fraction)
