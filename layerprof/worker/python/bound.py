"""Calls with bound arguments, in the form that harness/python/module.cpp expects."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class BoundCall(NamedTuple):
    """A call to time, and the means to reset the state that it modifies."""

    call: Callable[[], object]
    updated: Sequence[object] = ()  # byte buffers, which are restored before each call
    has_changed: Callable[[], bool] = lambda: False  # whether the call modified any other data
    restore: Callable[[], None] = lambda: None  # if so, runs before each call


class BoundPart(NamedTuple):
    """One function of a peer's layer, bound for the result check."""

    call: Callable[[], object]
    store: Callable[[], None]  # copies the results into the layer's tensors
