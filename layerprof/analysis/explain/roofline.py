"""Whether memory or arithmetic bounds a case, and how close its variants come to that roof."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto

from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.store.cases import Case
from layerprof.store.rows import TimedRow

# The peaks are measured with pure reads and pure multiply-adds, which real code does not reach.
NEAR_ROOF_FRACTION = 0.6
ABOVE_ROOF_FRACTION = 1.1
MIN_WIDER_ROOF_RATIO = 1.1  # the widest instruction set's peak over that of the point's


class Roof(StrEnum):
    MEMORY = auto()
    COMPUTE = auto()


@dataclass(frozen=True)
class RoofPosition:
    """How close a point is to the nearer of its two roofs."""

    row: TimedRow
    roof: Roof | None  # None if the point has no rates or no peaks
    fraction: float | None  # of that roof
    widest_fraction: float | None  # of the compute peak with the machine's widest vectors
    isa_peak_flops: float | None  # the compute peak with the point's instruction set

    @property
    def bound(self) -> Roof | None:
        """The roof that limits the point, if it is near one."""
        return self.roof if (self.fraction or 0) >= NEAR_ROOF_FRACTION else None

    @property
    def is_above_roof(self) -> bool:
        return (self.fraction or 0) > ABOVE_ROOF_FRACTION

    @property
    def has_wider_roof(self) -> bool:
        """Whether wider vectors would raise the point's compute roof."""
        return (self.row.peak_flops or 0) > MIN_WIDER_ROOF_RATIO * (self.isa_peak_flops or 0)


@dataclass(frozen=True)
class Roofline(FindingData):
    """The position of each variant's best point, fastest first."""

    positions: list[RoofPosition]


def compute_bandwidth_fraction(row: TimedRow) -> float:
    """Return the point's byte rate over the machine's peak, or 0 if either is missing."""
    return _compute_fraction(row.bytes_per_s, row.peak_bandwidth)


def compute_flops_fraction(row: TimedRow) -> float:
    """Return the point's FLOP rate over the widest vectors' peak, or 0 if either is missing."""
    return _compute_fraction(row.flops_per_s, row.peak_flops)


def analyze_roofline(_: ResultsIndex, case: Case) -> Iterator[Roofline]:
    """Yield the case's roofline, if any variant has a rate."""
    rows = sorted((series.best for series in case.fitting.best_series), key=lambda row: row.ET)
    positions = map(_locate_point, rows)
    if rated := [position for position in positions if position.row.items_per_s or position.roof]:
        yield Roofline(rated)


def _compute_fraction(rate: float | None, peak: float | None) -> float:
    return rate / peak if rate and peak else 0


def _locate_point(row: TimedRow) -> RoofPosition:
    isa_peak_flops = row.isa_peak_flops or row.peak_flops
    fractions = {
        Roof.MEMORY: compute_bandwidth_fraction(row),
        Roof.COMPUTE: _compute_fraction(row.flops_per_s, isa_peak_flops),
    }
    roof = max(fractions, key=fractions.__getitem__)
    return RoofPosition(
        row,
        roof=roof if fractions[roof] else None,
        fraction=fractions[roof] or None,
        widest_fraction=compute_flops_fraction(row) or None,
        isa_peak_flops=isa_peak_flops,
    )
