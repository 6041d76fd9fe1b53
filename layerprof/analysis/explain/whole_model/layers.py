"""The time, scaling, counts, roof and cause of each layer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self

from layerprof.analysis.explain.roofline import ABOVE_ROOF_FRACTION, NEAR_ROOF_FRACTION, Roof
from layerprof.base.sequences import group_by
from layerprof.store.rows import LayerRow, OperatorRow, TimedRow
from layerprof.store.run_data import RunData

# A layer that loses less than this fraction of its time scales well, so its roof is its cause.
MIN_LOST_FRACTION = 0.15
# An explanation of slower work must predict at least this fraction of the slowdown.
MIN_EXPLAINED_FRACTION = 0.5
# Calling a module and dispatching its operator takes a large part of a call this short.
SHORT_CALL_SECONDS = 50e-6


class LayerCause(StrEnum):
    """Why a layer loses time on several threads, or else what limits it."""

    SERIAL = "serial"
    IMBALANCE = "imbalance"
    FORK_JOIN = "fork/join"
    BANDWIDTH = "memory-bound"
    SHARED_CORES = "shared cores"
    EXTRA_INSTRUCTIONS = "extra instructions"
    ARITHMETIC = "compute-bound"
    SHORT_CALLS = "short calls"
    UNEXPLAINED = "unexplained"


class Seconds(NamedTuple):
    """A duration with the ends of its interval, which equal it if it has none."""

    value: float
    low: float
    high: float

    @classmethod
    def from_row(cls, row: LayerRow | TimedRow) -> Self:
        value = row.ET or 0
        return cls(value, value if row.ET_low is None else row.ET_low, row.ET_high or value)

    @classmethod
    def sum(cls, terms: Iterable["Seconds"]) -> Self:
        return cls(*map(sum, zip((0, 0, 0), *terms, strict=True)))

    def scale(self, factor: float) -> "Seconds":
        return Seconds(*(factor * end for end in self))

    def subtract(self, other: "Seconds") -> "Seconds":
        return Seconds(self.value - other.value, self.low - other.high, self.high - other.low)


@dataclass(frozen=True)
class MeasuredLayer:
    """The stored rows of one layer in one point."""

    point: TimedRow
    row: LayerRow
    operators: list[OperatorRow]

    @property
    def time(self) -> Seconds:
        return Seconds.from_row(self.row)

    def sum_by_thread(self, column: str) -> list[float] | None:
        """Return each thread's total of an OperatorRow column, or None if it was not measured."""
        rows_by_thread = sorted(group_by(self.operators, lambda row: row.thread).items())
        values = [[row.get_value(column) for row in rows] for _, rows in rows_by_thread]
        if not values or all(value is None for value in values[0]):
            return None
        return [sum(filter(None, thread_values)) for thread_values in values]

    def sum_column(self, column: str, first_thread: int = 0) -> float:
        return sum((self.sum_by_thread(column) or [])[first_thread:])

    def locate_roof(self) -> tuple[Roof, float] | None:
        """Return the limiting roof, and the time that it allows over the measured time.

        Weights are read at the bandwidth of the whole model's data, since the other layers evict
        them. Activations were just written, so they are read at that of their own size.
        """
        row, point = self.row, self.point
        if not (row.ET and point.peak_bandwidth) or (row.flops and not point.peak_flops):
            return None
        bounds = [((row.weight_bytes or 0) / point.peak_bandwidth, Roof.MEMORY)]
        if row.activation_bytes and row.activation_bandwidth:
            bounds.append((row.activation_bytes / row.activation_bandwidth, Roof.MEMORY))
        elif not row.flops and (row.activation_bytes or 0) > (row.weight_bytes or 0):
            return None
        if row.flops and point.peak_flops:
            bounds.append((row.flops / point.peak_flops, Roof.COMPUTE))
        # A roof that the layer exceeds does not bound it, as when its weights stay cached.
        max_seconds = ABOVE_ROOF_FRACTION * row.ET
        min_seconds, roof = max((b for b in bounds if b[0] <= max_seconds), default=(0, None))
        return (roof, min_seconds / row.ET) if roof and min_seconds else None

    @property
    def bound(self) -> Roof | None:
        """The roof that limits the layer, if it is near one."""
        position = self.locate_roof()
        return position[0] if position and position[1] >= NEAR_ROOF_FRACTION else None


@dataclass(frozen=True)
class LayerProfile:
    """A layer on several threads, beside the same layer on one."""

    measured: MeasuredLayer
    single: MeasuredLayer | None  # None unless `measured` has several threads

    @property
    def row(self) -> LayerRow:
        return self.measured.row

    @property
    def time(self) -> Seconds:
        return self.measured.time

    @property
    def fraction(self) -> float:
        return self.time.value / self.measured.point.ET

    @property
    def speedup(self) -> float | None:
        return self.single.time.value / self.time.value if self.single and self.time.value else None

    @property
    def lost_time(self) -> Seconds | None:
        """The time above that of ideal scaling."""
        if not self.single:
            return None
        return self.time.subtract(self.single.time.scale(1 / self.measured.point.omp_threads))

    def split_lost_time(self) -> dict[LayerCause, Seconds]:
        """Return parts that add up to `lost_time`: the threads' waits, and then the remainder."""
        measured, time = self.measured, self.time
        if not ((lost_time := self.lost_time) and time.value):
            return {}
        thread_count = measured.point.omp_threads
        idle_thread_count = max(0, thread_count - (measured.point.team_size or 1))
        waits = {
            LayerCause.SERIAL: measured.sum_column("serial_time", first_thread=1)
            + idle_thread_count * time.value,
            LayerCause.IMBALANCE: sum(map(measured.sum_column, ("barrier_time", "lock_time"))),
            LayerCause.FORK_JOIN: measured.sum_column("fork_join_time"),
        }
        fractions = {cause: wait / thread_count / time.value for cause, wait in waits.items()}
        waiting_time = time.scale(sum(fractions.values()))
        remainder = Seconds(*(a - b for a, b in zip(lost_time, waiting_time, strict=True)))
        parts = {cause: time.scale(fraction) for cause, fraction in fractions.items()}
        return parts | {self._explain_slower_work(remainder.value): remainder}

    @property
    def cause(self) -> LayerCause:
        parts, time = self.split_lost_time(), self.time.value
        losses = {cause: part.value for cause, part in parts.items() if part.low > 0}
        bound, lost_time = self.measured.bound, self.lost_time
        # A layer at its roof needs a loss that noise does not explain.
        is_clear = lost_time and (lost_time.low > 0 or not bound)
        if lost_time and is_clear and lost_time.value > MIN_LOST_FRACTION * time:
            cause = max(losses, key=losses.__getitem__, default=None)
            if cause and losses[cause] > MIN_EXPLAINED_FRACTION * MIN_LOST_FRACTION * time:
                return cause
        if bound:
            return LayerCause.BANDWIDTH if bound is Roof.MEMORY else LayerCause.ARITHMETIC
        is_short = self.row.layer is None or time < SHORT_CALL_SECONDS * (self.row.calls or 1)
        return LayerCause.SHORT_CALLS if is_short else LayerCause.UNEXPLAINED

    def to_record(self) -> dict[str, Any]:
        """Return the layer's row of `results.layers`."""
        row, measured, lost_time = self.row, self.measured, self.lost_time
        has_interval = row.ET_high is not None
        instructions, misses, cycles = map(measured.sum_by_thread, ("IC", "misses", "cycles"))
        roof, roof_fraction = measured.locate_roof() or (None, None)
        return {
            **{name: row.get_value(name) for name in ("layer", "name", "type", "shapes", "calls")},
            "forward": self.time.value - (row.backward_time or 0),
            "backward": row.backward_time,
            "time": row.ET,
            "time_low": row.ET_low,
            "time_high": row.ET_high,
            "share": self.fraction,
            "speedup": self.speedup,
            "lost_time": lost_time and lost_time.value,
            "lost_time_low": lost_time.low if lost_time and has_interval else None,
            "lost_time_high": lost_time.high if lost_time and has_interval else None,
            "roof": roof and roof.value,
            "share_of_roof": roof_fraction,
            "cause": self.cause.value,
            "IC": instructions and instructions[0],
            "CPI": cycles[0] / instructions[0]
            if cycles and instructions and instructions[0]
            else None,
            "CT": self.time.value / cycles[0] if cycles and cycles[0] else None,
            "TIC": instructions and sum(instructions),
            "Tmisses": misses and sum(misses),
            "IC_by_thread": instructions,
            "misses_by_thread": misses,
        }

    def _explain_slower_work(self, lost_seconds: float) -> LayerCause:
        """Return why the threads together work longer than one thread does."""
        measured, single = self.measured, self.single
        assert single
        if measured.bound is Roof.MEMORY:
            return LayerCause.BANDWIDTH
        thread_count = measured.point.omp_threads
        # The ratio of work that each explanation predicts.
        ratios: dict[LayerCause, float] = {}
        if single_instructions := single.sum_column("IC"):
            ratios[LayerCause.EXTRA_INSTRUCTIONS] = measured.sum_column("IC") / single_instructions
        if self.row.flops and (peak := measured.point.peak_flops) and single.point.peak_flops:
            ratios[LayerCause.SHARED_CORES] = thread_count * single.point.peak_flops / peak
        cause = max(ratios, key=ratios.__getitem__, default=None)
        predicted_seconds = (ratios[cause] - 1) * single.time.value / thread_count if cause else 0
        is_explained = predicted_seconds >= MIN_EXPLAINED_FRACTION * lost_seconds > 0
        return cause if cause and is_explained else LayerCause.UNEXPLAINED


def list_measured_layers(data: RunData, point: TimedRow) -> list[MeasuredLayer]:
    operators = group_by(data.get_rows(OperatorRow, [point.point]), lambda row: row.layer)
    return [
        MeasuredLayer(point, row, operators.get(row.layer, []))
        for row in data.get_rows(LayerRow, [point.point])
    ]


def rank_layers(
    layers: Sequence[MeasuredLayer], single_layers: Sequence[MeasuredLayer]
) -> list[LayerProfile]:
    """Return `layers` by descending lost time, or by time if there are no `single_layers`."""
    singles = {layer.row.layer: layer for layer in single_layers}
    profiles = [LayerProfile(layer, singles.get(layer.row.layer)) for layer in layers]
    return sorted(profiles, key=lambda layer: -(layer.lost_time or layer.time).value)
