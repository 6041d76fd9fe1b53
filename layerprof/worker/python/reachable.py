"""Finds the objects that a Python call can reach, and tells the user's code from libraries."""

import collections
import functools
import gc
import os
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

CONTAINERS = (list, dict, set, collections.deque, bytearray)
TRANSPARENT_TYPES = (*CONTAINERS, tuple, functools.partial, FunctionType)
LEAF_TYPES = (int, float, complex, str, bytes, type(None), type, ModuleType)


class Reachable(NamedTuple):
    value: Any
    variable: str  # the argument, closure variable or global through which it is reached
    in_object: bool  # whether the path passes through an object that is not a plain container


def is_array(value: object) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].ndarray)


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_jax_array(value: object) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


@functools.cache
def _list_library_directories() -> tuple[str, ...]:
    """Return the standard library, layerprof, and the directories of installed distributions."""
    directories = [os.__file__.rpartition("/")[0], *sys.modules["layerprof"].__path__]
    for entry in sys.path:
        try:
            names = os.listdir(entry)  # noqa: PTH208 (pathlib is slow to import)
        except OSError:
            continue
        if entry.endswith("-packages") or any(name.endswith(".dist-info") for name in names):
            directories.append(entry)
    return ("<frozen", *(f"{directory}/" for directory in directories))


def is_library_file(path: str) -> bool:
    return path.startswith(_list_library_directories())


def is_user_module(module: object) -> bool:
    """Return whether `module` is a source file of the user's own."""
    path = vars(module).get("__file__") if type(module) is ModuleType else None
    return isinstance(path, str) and path.endswith(".py") and not is_library_file(path)


def iter_reachable(call: object) -> Iterator[Reachable]:
    """Yield each object that `call` refers to, except numbers, strings, classes and modules."""
    pending = [Reachable(call, "", False)]
    seen: dict[int, object] = {}
    while pending:
        value, variable, in_object = item = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        yield item
        if is_array(value) or is_tensor(value) or is_jax_array(value):
            continue
        is_bound = callable(value) and isinstance(getattr(value, "__self__", 0), CONTAINERS)
        in_object |= not (isinstance(value, TRANSPARENT_TYPES) or is_bound)
        pending += (
            Reachable(referent, variable or name, in_object or is_in_module)
            for name, referent, is_in_module in _iter_referents(value)
            if not isinstance(referent, LEAF_TYPES)
        )


def _iter_referents(value: object) -> Iterator[tuple[str, object, bool]]:
    """Yield each referent with its name, if it has one, and whether it is a module's attribute."""
    if isinstance(value, functools.partial):
        yield from (("", referent, False) for referent in (value.func, value.args))
        yield from ((name, referent, False) for name, referent in value.keywords.items())
    elif not isinstance(value, FunctionType):
        yield from (("", referent, False) for referent in gc.get_referents(value))
    elif not is_library_file(value.__code__.co_filename):  # a library's globals are not user data
        names = list(_iter_names(value.__code__))
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        variables = {name: value.__globals__.get(name) for name in names}
        variables |= {name: item for name, cell in cells for item in gc.get_referents(cell)}
        variables["defaults"] = (value.__defaults__, value.__kwdefaults__)
        for name, referent in variables.items():
            yield name, referent, False
            if is_user_module(referent):
                yield from ((key, vars(referent).get(key), True) for key in names)


def _iter_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_names(constant)
