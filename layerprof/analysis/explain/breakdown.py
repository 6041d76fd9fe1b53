"""Breaks time down by the layers of a training step, and by the cases of a sweep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.ratios import is_tied
from layerprof.base.sequences import group_by
from layerprof.store.cases import Case, Series, find_fastest, find_varying_columns
from layerprof.store.rows import PartRow, TimedRow


@dataclass(frozen=True)
class StepBreakdown(FindingData):
    row: TimedRow
    total_seconds: float  # of all parts
    # The parts of each layer, the most expensive layer first. The loss is a group by itself.
    layers: list[list[PartRow]]

    def compute_fraction(self, parts: Sequence[PartRow]) -> float:
        """Return the fraction of the step that `parts` take."""
        return _sum_seconds(parts) / self.total_seconds


@dataclass(frozen=True)
class CaseWinner:
    case: Case
    best: TimedRow  # oversubscribed only if all of the case's points are
    tie_count: int
    time_fraction: float | None  # of the sum over all cases, if they are the layers of one model


@dataclass(frozen=True)
class Overview(FindingData):
    winners: list[CaseWinner]  # the most expensive case first
    detailed_count: int  # the first so many cases have their own findings


def analyze_step(index: ResultsIndex, _: Case, series: Series) -> Iterator[StepBreakdown]:
    """Yield the breakdown of the variant's best point, if that is a training step."""
    if parts := index.get_parts(series.best):
        groups = group_by(parts, _get_layer_key).values()
        layers = sorted(groups, key=lambda group: -_sum_seconds(group))
        yield StepBreakdown(series.best, _sum_seconds(parts), layers)


def build_overview(cases: Sequence[Case], detailed_count: int) -> Overview:
    """Return the best point of each of `cases`, which must be sorted by descending cost."""
    best_rows = [find_fastest(case.timed) for case in cases]
    total_seconds = sum(row.ET for row in best_rows if not row.oversubscribed)
    is_one_model = all(row.layer is not None for row in best_rows) and not find_varying_columns(
        best_rows, ("dataset", "training_inputs_count", "dtype")
    )
    winners = [
        CaseWinner(
            case,
            best,
            tie_count=sum(row is not best and is_tied(row, best) for row in case.fitting.timed),
            time_fraction=(
                best.ET / total_seconds if is_one_model and not best.oversubscribed else None
            ),
        )
        for case, best in zip(cases, best_rows, strict=True)
    ]
    return Overview(winners, detailed_count)


def _get_layer_key(part: PartRow) -> object:
    return (part.layer, part.layer_type) if part.layer_type else part.function


def _sum_seconds(parts: Sequence[PartRow]) -> float:
    return sum(part.ET or 0 for part in parts)
