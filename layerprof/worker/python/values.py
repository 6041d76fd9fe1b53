"""Copies a call's result into a form that can be compared with another call's."""

import array
import collections
import dataclasses
import numbers
import sys
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from layerprof.worker.python.completion import MAX_ITEMS, PLAIN_TYPES
from layerprof.worker.python.reachable import is_tensor

OPAQUE = object()  # replaces a value that cannot be compared
NUMBER_TYPES = (bool, int, float, complex)


@dataclasses.dataclass(eq=False)
class Numbers:
    """A NumPy array, and the machine epsilon of the type that it was computed in, or 0."""

    values: Any
    epsilon: float


class Mismatch(Exception):
    """Two results differ in more than the values of their numbers."""


def get_epsilon(value: Any) -> float:
    """Return the machine epsilon of an array's or tensor's type, or 0 if it is not inexact."""
    if is_tensor(value):
        is_inexact = value.is_floating_point() or value.is_complex()
        return float(sys.modules["torch"].finfo(value.dtype).eps) if is_inexact else 0
    if "float" not in value.dtype.name and value.dtype.kind != "c":
        return 0
    # ml_dtypes defines the types that NumPy lacks, such as bfloat16.
    return float(sys.modules.get("ml_dtypes", sys.modules["numpy"]).finfo(value.dtype).eps)


def freeze(value: Any, ancestors: tuple[int, ...] = ()) -> Any:
    """Return a copy that consists of dicts, lists, Numbers, immutable scalars and OPAQUE."""
    if type(value) in PLAIN_TYPES:
        return value
    if id(value) in ancestors or isinstance(value, type):
        return OPAQUE
    ancestors += (id(value),)
    if is_tensor(value) or (hasattr(value, "__array__") and "numpy" in sys.modules):
        return _freeze_array(value, ancestors)
    if isinstance(value, numbers.Number | str | bytes):
        return value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, set | frozenset):
        return frozenset(value) if all(map(_is_literal, value)) else OPAQUE
    if dataclasses.is_dataclass(value):
        value = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping | SimpleNamespace):
        items = value if isinstance(value, Mapping) else vars(value)
        if all(map(_is_literal, items)):
            return {key: freeze(item, ancestors) for key, item in items.items()}
    if isinstance(value, list | tuple | collections.deque | array.array | range):
        if isinstance(value, range) and value[MAX_ITEMS:]:
            return OPAQUE
        if set(map(type, value)) <= PLAIN_TYPES:
            return list(value)
        return [freeze(item, ancestors) for item in value]
    return OPAQUE


def _is_literal(key: object) -> bool:
    """Return whether `key` equals its counterpart from another copy of the user's classes."""
    if isinstance(key, tuple | frozenset):
        return all(map(_is_literal, key))
    return key is None or isinstance(key, numbers.Number | str | bytes)


def _freeze_array(value: Any, ancestors: tuple[int, ...]) -> Any:
    import numpy as np

    try:
        if is_tensor(value):
            epsilon = get_epsilon(value)
            is_narrow = value.is_floating_point() and value.element_size() < 4
            return Numbers(
                (value.float() if is_narrow else value).numpy(force=True).copy(), epsilon
            )
        values = np.array(
            value.get()
            if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get")
            else value
        )
    except (TypeError, ValueError, RuntimeError):  # such as a sparse or quantized tensor
        return OPAQUE
    if epsilon := get_epsilon(values):
        return Numbers(values.astype(np.float32) if values.itemsize < 4 else values, epsilon)
    return Numbers(values, 0) if values.dtype.kind in "biu" else freeze(values.tolist(), ancestors)


def is_comparable(frozen: Any) -> bool:
    """Return whether `frozen` holds anything that can be compared."""
    if isinstance(frozen, dict | list) and frozen:
        return any(map(is_comparable, frozen.values() if isinstance(frozen, dict) else frozen))
    return frozen is not OPAQUE and frozen is not None


def iter_differences(
    actual: Any, expected: Any, path: str
) -> Iterator[tuple[str, Numbers, Numbers]]:
    """Yield the path and both values wherever the numbers of two frozen results are not equal.

    Raises Mismatch if anything else differs. A list matches an array of the same shape.
    """
    if actual is OPAQUE or expected is OPAQUE:
        return
    if isinstance(actual, dict) and isinstance(expected, dict):
        for key in actual.keys() ^ expected.keys():
            raise Mismatch(
                f"{path} {'lacks the' if key in expected else 'has an extra'} key {key!r}"
            )
        for key in expected:
            yield from iter_differences(actual[key], expected[key], f"{path}[{key!r}]")
        return
    are_lists = isinstance(actual, list) and isinstance(expected, list)
    if are_lists and len(actual) != len(expected):
        raise Mismatch(f"{path} has {len(actual):,} items, expected {len(expected):,}")
    if actual == expected:
        return
    if are_lists and not all(set(map(type, x)) <= set(NUMBER_TYPES) for x in (actual, expected)):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            yield from iter_differences(*pair, f"{path}[{index}]")
        return
    actual_numbers, expected_numbers = _to_numbers(actual), _to_numbers(expected)
    if actual_numbers is None or expected_numbers is None:
        raise Mismatch(f"{path} is {_describe(actual)}, expected {_describe(expected)}")
    if (shape := actual_numbers.values.shape) != expected_numbers.values.shape:
        raise Mismatch(f"{path} has shape {shape}, expected {expected_numbers.values.shape}")
    if (actual_numbers.values != expected_numbers.values).any():
        yield path, actual_numbers, expected_numbers


def _to_numbers(frozen: Any) -> Numbers | None:
    import numpy as np

    if isinstance(frozen, Numbers):
        return frozen
    epsilon = 0.0
    if isinstance(frozen, list) and not set(map(type, frozen)) <= PLAIN_TYPES:
        rows = [row for row in map(_to_numbers, frozen) if row]
        if len(rows) < len(frozen) or len({row.values.shape for row in rows}) > 1:
            return None
        frozen, epsilon = [row.values for row in rows], max(row.epsilon for row in rows)
    values = np.array(frozen)
    if values.dtype.kind not in "biufc":
        return None
    return Numbers(values, max(epsilon, get_epsilon(values)))


def _describe(frozen: Any) -> str:
    import reprlib

    if isinstance(frozen, Numbers):
        return f"an array of shape {frozen.values.shape}"
    return f"a {type(frozen).__name__}" if isinstance(frozen, dict | list) else reprlib.repr(frozen)
