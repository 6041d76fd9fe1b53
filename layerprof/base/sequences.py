"""Grouping and subsampling of sequences."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)


def group_by(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    """Group `items` by `key`. Groups and their items keep the order of the input."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def select_evenly(values: Sequence[T], max_count: int) -> list[T]:
    """Return at most `max_count` evenly spaced values, including the first and the last."""
    if len(values) <= max_count:
        return list(values)
    last_index = len(values) - 1
    return [values[round(index * last_index / (max_count - 1))] for index in range(max_count)]
