"""A model's layers and variants at one thread count, and the advice that follows from them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property
from typing import Any

from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.model import FIXED_SETTINGS
from layerprof.analysis.explain.roofline import Roof
from layerprof.analysis.explain.whole_model.layers import (
    LayerCause,
    LayerProfile,
    Seconds,
    list_measured_layers,
    rank_layers,
)
from layerprof.base.sequences import group_by
from layerprof.store.cases import find_varying_columns, is_fitting
from layerprof.store.model_variants import REFERENCE_VARIANT
from layerprof.store.rows import ResultRow, TimedRow
from layerprof.store.run_data import RunData

MIN_ADVICE_FRACTION = 0.02  # of the model's time


class AdviceKind(StrEnum):
    """The advice whose gain was measured. The other kinds are members of LayerCause."""

    VARIANT = auto()
    THREADS = auto()


@dataclass(frozen=True)
class Advice(FindingData):
    """One thing that the user can change, and the time of the whole model that it concerns."""

    kind: AdviceKind | LayerCause
    seconds: Seconds
    reference: TimedRow
    faster_point: TimedRow | None = None  # for an AdviceKind
    layers: tuple[tuple[LayerProfile, float], ...] = ()  # with their seconds, the largest first
    is_scaling_loss: bool = False  # otherwise `seconds` is a gain, or the whole time of `layers`


@dataclass(frozen=True)
class ModelProfile(FindingData):
    """The model as it stands, at the most threads that fit the CPUs."""

    reference: TimedRow
    points: list[TimedRow]  # of all variants and thread counts that fit
    layers: list[LayerProfile]  # ranked, with the row for what lies between layers

    @property
    def single(self) -> TimedRow | None:
        """The reference on one thread, if that is another point."""
        return self.find_point(REFERENCE_VARIANT, 1) if self.reference.omp_threads > 1 else None

    @property
    def lost_time(self) -> Seconds | None:
        if not self.single:
            return None
        ideal_time = Seconds.from_row(self.single).scale(1 / self.reference.omp_threads)
        return Seconds.from_row(self.reference).subtract(ideal_time)

    def find_point(self, impl: str, thread_count: int) -> TimedRow | None:
        return next(
            (p for p in self.points if (p.impl, p.omp_threads) == (impl, thread_count)), None
        )

    def find_costliest_type(self) -> tuple[str, float]:
        """Return the type of layer with the most lost time, or else time, and those seconds."""
        groups = group_by(self.layers, lambda layer: layer.row.type or layer.row.name)
        totals = {
            name: sum((layer.lost_time or layer.time).value for layer in layers)
            for name, layers in groups.items()
        }
        return max(totals.items(), key=lambda item: item[1])

    def to_records(self) -> list[dict[str, Any]]:
        """Return the rows of `results.layers`."""
        return [layer.to_record() for layer in self.layers]

    @cached_property
    def advice(self) -> list[Advice]:
        """Measured gains and scaling losses by descending seconds, and then the limits."""
        min_seconds = MIN_ADVICE_FRACTION * self.reference.ET
        ranked = sorted((*self._find_gains(), *self._find_losses()), key=lambda a: -a.seconds.value)
        ranked = [a for a in ranked if a.seconds.value >= min_seconds and a.seconds.low > 0]
        limits = sorted(self._find_limits(), key=lambda advice: -advice.seconds.value)
        kinds = {advice.kind for advice in ranked}
        return ranked + [
            a for a in limits if a.seconds.value >= min_seconds and a.kind not in kinds
        ]

    def _find_gains(self) -> Iterator[Advice]:
        """Yield the fastest point of each variant that is clearly faster than the reference."""
        reference, time = self.reference, Seconds.from_row(self.reference)
        gains = [(point, time.subtract(Seconds.from_row(point))) for point in self.points]
        clear_gains = [(point, gain) for point, gain in gains if gain.low > 0]
        for impl, variant_gains in group_by(clear_gains, lambda pair: pair[0].impl).items():
            point, gain = max(variant_gains, key=lambda pair: pair[1].value)
            kind = AdviceKind.THREADS if impl == REFERENCE_VARIANT else AdviceKind.VARIANT
            yield Advice(kind, gain, reference, point)

    def _find_losses(self) -> Iterator[Advice]:
        parts = defaultdict[LayerCause, list[tuple[LayerProfile, Seconds]]](list)
        for layer in self.layers:
            for cause, seconds in layer.split_lost_time().items():
                parts[cause].append((layer, seconds))
        for cause, layer_parts in parts.items():
            yield self._build_advice(cause, layer_parts, is_scaling_loss=True)

    def _find_limits(self) -> Iterator[Advice]:
        """Yield the time of the layers that no number of threads would speed up further."""
        causes = {Roof.MEMORY: LayerCause.BANDWIDTH, Roof.COMPUTE: LayerCause.ARITHMETIC}
        for roof, cause in causes.items():
            layers = (layer for layer in self.layers if layer.measured.bound is roof)
            yield self._build_advice(cause, [(layer, layer.time) for layer in layers])
        layers = (layer for layer in self.layers if layer.cause is LayerCause.SHORT_CALLS)
        yield self._build_advice(LayerCause.SHORT_CALLS, [(layer, layer.time) for layer in layers])

    def _build_advice(
        self,
        cause: LayerCause,
        parts: list[tuple[LayerProfile, Seconds]],
        is_scaling_loss: bool = False,
    ) -> Advice:
        total = Seconds.sum(seconds for _, seconds in parts)
        layers = sorted(((layer, s.value) for layer, s in parts), key=lambda item: -item[1])
        return Advice(cause, total, self.reference, None, tuple(layers), is_scaling_loss)


def profile_model(data: RunData) -> ModelProfile | None:
    """Return None unless `data` has a timed pass through a whole model as it stands."""
    if not any(subject.is_whole_model for subject in data.subjects):
        return None
    rows = sorted(data.get_rows(ResultRow), key=lambda row: row.point)
    rows = [row for row in rows if not find_varying_columns([rows[0], row], FIXED_SETTINGS)]
    points = list(filter(is_fitting, rows))
    references = {point.omp_threads: point for point in points if point.impl == REFERENCE_VARIANT}
    if not references:
        return None
    reference = references[max(references)]
    has_single = reference.omp_threads > 1 and 1 in references
    single_layers = list_measured_layers(data, references[1]) if has_single else []
    layers = rank_layers(list_measured_layers(data, reference), single_layers)
    return ModelProfile(reference, points, layers)
