"""Measures how far each candidate's numerical results are from those of the initial settings."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.launch import NATIVE
from layerprof.render.tuning import Deviation

Outputs = list[tuple[str, NDArray[Any]]]  # the scalars of each result buffer, with its name

# Threads can add their partial sums in any order, so the initial results may vary between runs.
# They are sampled this many times, and a deviation of up to FACTOR times their own is no change.
THREADED_START_RUN_COUNT = 4
START_VARIATION_FACTOR = 2


class InitialOutputs:
    """The results of a variant on a problem, under the initial settings."""

    def __init__(self, executor: Executor) -> None:
        """Raises WorkerError, as `measure_deviation` does."""
        self._outputs = _read_outputs(executor)
        self._start_variation = 0.0
        repeat_count = THREADED_START_RUN_COUNT - 1 if executor.point.threads > 1 else 0
        repeats = [self.measure_deviation(executor) for _ in range(repeat_count)]
        self._start_variation = max((d.relative for d in repeats if d), default=0)

    @property
    def has_results(self) -> bool:
        return bool(self._outputs)

    def measure_deviation(self, executor: Executor) -> Deviation | None:
        """Call the executor's point. Return None if it has no results that can be compared."""
        if not self.has_results:
            return None
        deviation = find_largest_deviation(self._outputs, _read_outputs(executor))
        if deviation and deviation.relative <= START_VARIATION_FACTOR * self._start_variation:
            return Deviation()
        return deviation


def find_largest_deviation(initial: Outputs, actual: Outputs) -> Deviation | None:
    """Return None if there are no buffers, or if their names, sizes or types differ."""
    layouts = [[(name, a.shape, a.dtype) for name, a in outputs] for outputs in (initial, actual)]
    if not initial or layouts[0] != layouts[1]:
        return None
    return max(_iter_deviations(initial, actual), key=lambda d: d.relative, default=Deviation())


def _iter_deviations(initial: Outputs, actual: Outputs) -> Iterator[Deviation]:
    for (name, before), (_, after) in zip(initial, actual, strict=True):
        differs = before != after
        if before.dtype.kind == "f":
            differs &= ~(np.isnan(before) & np.isnan(after))
        if not (indices := np.flatnonzero(differs)).size:
            continue
        if before.dtype.kind == "V":
            yield Deviation(math.inf, name)
            continue
        # Long doubles hold every 64-bit integer, and the difference of any two doubles.
        errors = np.abs(before[indices].astype(np.longdouble) - after[indices])
        errors[np.isnan(errors)] = math.inf
        index, finite = indices[errors.argmax()], before[np.isfinite(before)]
        scale = max(float(finite.max(initial=0)), -float(finite.min(initial=0)))
        relative = float(errors.max() / scale) if scale else math.inf
        yield Deviation(relative, f"{name}[{index}]", str(before[index]), str(after[index]))


def _read_outputs(executor: Executor) -> Outputs:
    if Capability.IN_WORKER not in executor.capabilities:
        return []
    with tempfile.NamedTemporaryFile(prefix="layerprof-") as file:
        try:
            reply = executor.send_request(NATIVE, "outputs", {"path": file.name})
        finally:
            executor.pool.stop_workers()  # a static variable must not carry over to the next call
        with Path(file.name).open("rb") as stream:
            return [
                (buffer["name"], _read_scalars(stream, buffer["dtype"], buffer["count"]))
                for buffer in reply["buffers"]
            ]


def _read_scalars(stream: BinaryIO, dtype: str, count: int) -> NDArray[Any]:
    if dtype == "b2":  # a bfloat16 is the upper half of a float
        return (np.fromfile(stream, np.uint16, count).astype(np.uint32) << 16).view(np.float32)
    return np.fromfile(stream, dtype, count)
