"""The reply of a worker's segment log (harness/worker/segment_log.hpp)."""

from typing import Any, NamedTuple, Self

from layerprof.store.rows import OperatorRow

# A NumPy array. NumPy is imported where it is used, so that other sweeps start sooner.
Array = Any

FORWARD, BACKWARD = "forward", "backward"


class Label(NamedTuple):
    """Identifies a segment of a pass."""

    module_index: int
    operator: str  # empty for the module's own code
    is_backward: bool

    @classmethod
    def from_row(cls, row: OperatorRow) -> Self:
        return cls(row.module_index, row.operator or "", row.phase == BACKWARD)


class Segments(NamedTuple):
    """The values that a meter measured in each segment of several passes."""

    labels: list[Label]
    values: Array  # by pass, by index into `labels`, and by quantity
    spans: list[tuple[Label, list[float]]]  # of the last pass, in order

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        import numpy as np

        all_labels = [Label(*label) for label in reply["labels"]]
        used_segments = sorted({segment for call in reply["calls"] for segment, _ in call})
        indices = {segment: index for index, segment in enumerate(used_segments)}
        width = len(reply["spans"][0][1])
        values = np.zeros((len(reply["calls"]), len(indices), width))
        for call_index, call in enumerate(reply["calls"]):
            for segment, totals in call:
                values[call_index, indices[segment]] = totals
        spans = [(all_labels[segment], totals) for segment, totals in reply["spans"]]
        return cls([all_labels[segment] for segment in used_segments], values, spans)
