"""Compares two results of Python calls by the tolerance rule of harness/check."""

import importlib
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from layerprof.worker.python.reachable import is_array, is_jax_array, is_tensor, iter_reachable
from layerprof.worker.python.values import Mismatch, Numbers, get_epsilon, iter_differences

FLOAT32_EPSILON, FLOAT64_EPSILON = 2.0**-23, 2.0**-52
MAX_NAMED_ARRAYS = (
    32  # more arrays than this are compared as one, since each costs the checker time
)


class InputScale(NamedTuple):
    """What a call's inputs imply about the rounding error of its result."""

    max_extent: int = 1
    max_size: int = 1
    epsilon: float = 0  # of the least precise floating-point input

    @classmethod
    def from_call(cls, call: object) -> "InputScale":
        shapes: list[tuple[int, ...]] = [(1,)]
        epsilon = 0.0
        for value, _, _ in iter_reachable(call):
            if is_array(value) or is_tensor(value) or is_jax_array(value):
                shapes.append((1, *value.shape))
                epsilon = max(epsilon, get_epsilon(value))
            elif isinstance(value, list | tuple):
                shapes.append((len(value),))
        return cls(max(map(max, shapes)), max(map(math.prod, shapes)), epsilon)


class Reference(NamedTuple):
    """Recomputes the expected result, so that the checker can see how far rounding moves it."""

    run: Callable[[], object]  # returns a frozen result
    restore: Callable[[], None] = lambda: None
    data: Sequence[Any] = ()  # what `restore` restores; the checker perturbs its floats


class Rule(NamedTuple):
    """The conditions under which results are compared."""

    scale: InputScale = InputScale()
    tolerance: tuple[float, float] | None = None  # the config's: relative, absolute

    def describe_difference(
        self, actual: object, expected: object, name: str, reference: Reference | None = None
    ) -> str:
        """Return how the frozen results differ, or "" if they agree."""
        try:
            differences = list(iter_differences(actual, expected, name))
        except Mismatch as mismatch:
            return str(mismatch)

        def compute_expected() -> dict[str, Numbers]:
            if reference:
                try:
                    return {p: e for p, _, e in iter_differences(actual, reference.run(), name)}
                except Exception:  # perturbed input may be invalid, or change the result's shape
                    pass
            return {path: numbers for path, _, numbers in differences}

        groups = defaultdict[tuple[Any, float], dict[str, Numbers]](dict)
        for path, actual_numbers, expected_numbers in differences:
            groups[self._choose_type(actual_numbers, expected_numbers)][path] = actual_numbers
        for (dtype, epsilon), group in groups.items():
            if failure := self._compare_group(group, dtype, epsilon, compute_expected, reference):
                return failure
        return ""

    def _choose_type(self, actual: Numbers, expected: Numbers) -> tuple[Any, float]:
        """Return the type to compare in, and the epsilon of the least precise type involved."""
        import numpy as np

        dtype = np.result_type(actual.values, expected.values)
        if dtype.kind in "biu":
            return np.dtype(np.uint64 if dtype.kind == "u" else np.int64), 0
        epsilon = max(actual.epsilon, expected.epsilon)
        if actual.values.ndim == 0:  # float() and item() hide the type that computed a scalar
            epsilon = max(epsilon, self.scale.epsilon)
        real_type = np.float32 if epsilon >= FLOAT32_EPSILON else np.float64
        return np.result_type(real_type, np.complex64 if dtype.kind == "c" else real_type), epsilon

    def _compare_group(
        self,
        actual: dict[str, Numbers],
        dtype: Any,
        epsilon: float,
        compute_expected: Callable[[], dict[str, Numbers]],
        reference: Reference | None,
    ) -> str:
        import numpy as np

        sizes = [numbers.values.size for numbers in actual.values()]
        memory = np.empty(sum(sizes), dtype)
        parts = dict(zip(actual, np.split(memory, np.cumsum(sizes)[:-1]), strict=True))

        def write_outputs(source: dict[str, Numbers]) -> None:
            for path, part in parts.items():  # a path is absent if it equals the actual value
                part[...] = source.get(path, actual[path]).values.ravel()

        def view_output(part: Any, shape: tuple[int, ...]) -> Any:
            return part.view(part.real.dtype).reshape(shape + (2,) * (dtype.kind == "c"))

        outputs = [(path, view_output(parts[path], n.values.shape)) for path, n in actual.items()]
        if len(outputs) > MAX_NAMED_ARRAYS:
            outputs = [(f"the numbers from {outputs[0][0]} on", view_output(memory, memory.shape))]
        max_extent = max(max((1, *numbers.values.shape)) for numbers in actual.values())
        terms = max(self.scale.max_extent, max_extent, self.scale.max_size // memory.size)
        if epsilon > FLOAT32_EPSILON:
            # Half-precision sums accumulate in float32 and are rounded once. The tolerance is
            # proportional to sqrt(terms), so this gives that of a single half-precision term.
            terms = max(terms, round((epsilon / FLOAT32_EPSILON) ** 2))
        reference = reference or Reference(lambda: None)
        failure: str = importlib.import_module("layerprof._worker").compare_arrays(
            [view for view in map(_view_floats, reference.data) if view is not None],
            outputs,
            lambda: write_outputs(actual),
            lambda: write_outputs(compute_expected()),
            reference.restore,
            terms,
            self.tolerance,
        )
        return failure


def _view_floats(data: Any) -> Any:
    """Return a flat NumPy view of `data` if it is a dense float32 or float64 array on the CPU."""
    if is_tensor(data) and data.is_cpu and get_epsilon(data) in (FLOAT32_EPSILON, FLOAT64_EPSILON):
        data = data.numpy(force=True)
    if not (is_array(data) and data.dtype.char in "fd" and data.dtype.isnative and data.flags.forc):
        return None
    return data.ravel(order="K")
