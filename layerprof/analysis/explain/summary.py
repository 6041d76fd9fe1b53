"""Summarizes each variant of each case, and prioritizes their causes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from layerprof.analysis.device import is_on_gpu
from layerprof.analysis.explain.causes import CauseKind
from layerprof.analysis.explain.diagnosis import DiagnosedCause, diagnose_series
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.ratios import is_tied
from layerprof.base.sequences import group_by
from layerprof.store.cases import Case, Series, get_projected_range, get_speed_key

MIN_ACTIONABLE_GAIN = 1.1


@dataclass(frozen=True)
class ProjectedTime:
    """The range of ET with one core per thread. It is projected, not measured."""

    threads: int
    low: float
    high: float


@dataclass(frozen=True)
class VariantResult:
    """One variant in one case, at its best setting. The field names are keys of the JSON output."""

    case: str
    impl: str
    setting: str  # empty unless the variant was swept over several
    status: str  # "ok" if any of its points has a time
    point: int  # the number of its best point in the stored tables
    threads: int | None = None  # None if it has no thread axis, or no time
    ET: float | None = None  # measured; None if none of its points fits the CPUs
    projected: ProjectedTime | None = None  # the best of its oversubscribed points
    speedup: float | None = None  # over itself on one thread
    vs_baseline: float | None = None


class Summary(NamedTuple):
    variants: list[tuple[VariantResult, DiagnosedCause | None]]  # each with its main cause
    actions: list[DiagnosedCause]  # by descending priority, with one of each kind


def summarize_cases(index: ResultsIndex, cases: Sequence[Case]) -> Summary:
    """Summarize `cases` in order, with the fastest variant of each first.

    The actions begin with the main causes of each case's fastest variant, by descending seconds
    saved. Those of the second fastest variants follow, and so on, and then the secondary causes.
    Roofs and unexplained time come last.
    """
    variants: list[tuple[VariantResult, DiagnosedCause | None]] = []
    candidates: list[tuple[tuple[float, ...], DiagnosedCause]] = []
    for case in cases:
        ranked_series = sorted(case.fastest_settings, key=lambda series: get_speed_key(series.best))
        for variant_rank, series in enumerate(ranked_series):
            causes = diagnose_series(index, case, series)
            variants.append((_summarize_series(case, series), causes[0] if causes else None))
            for cause_rank, cause in enumerate(filter(_is_actionable, causes)):
                saved_seconds = series.best.ET * (1 - 1 / cause.gain if cause.gain else 1)
                has_no_fix = cause.cost.kind.is_roof or cause.cost.kind.is_unexplained
                candidates.append(((has_no_fix, cause_rank, variant_rank, -saved_seconds), cause))
        variants += [(result, None) for result in _summarize_untimed_variants(case)]
    ranked = [cause for _, cause in sorted(candidates, key=lambda candidate: candidate[0])]
    by_kind = group_by(ranked, lambda cause: cause.cost.kind.reported_kind)
    return Summary(variants, [group[0] for group in by_kind.values()])


def _is_actionable(cause: DiagnosedCause) -> bool:
    """A withheld cause is not an action, because a warning already covers a disturbed run."""
    has_gain = cause.gain is None or cause.gain >= MIN_ACTIONABLE_GAIN
    return has_gain and cause.cost.kind is not CauseKind.WITHHELD


def _summarize_series(case: Case, series: Series) -> VariantResult:
    # More threads must gain more than the noise, or serial code would be best at any count.
    ties = [row for row in series.fitting.points.values() if is_tied(row, series.best)]
    row = min(ties, key=lambda tie: tie.omp_threads, default=series.best)
    is_measured = not row.oversubscribed
    has_threads = is_measured and not is_on_gpu(row)
    projections = [
        ProjectedTime(thread_count, *time_range)
        for thread_count, point in series.points.items()
        if (time_range := get_projected_range(point))
    ]
    return VariantResult(
        case.label,
        series.impl,
        series.setting,
        status="ok",
        point=row.point,
        threads=row.omp_threads if has_threads else None,
        ET=row.ET if is_measured else None,
        projected=min(projections, key=lambda time: time.low * time.high, default=None),
        speedup=row.speedup if has_threads and len(series.points) > 1 else None,
        vs_baseline=row.vs_baseline if is_measured else None,
    )


def _summarize_untimed_variants(case: Case) -> Iterator[VariantResult]:
    timed_variants = {row.impl for row in case.timed}
    for impl, (row, *_) in case.variants.items():
        if impl not in timed_variants:
            yield VariantResult(case.label, impl, "", row.status, row.point)
