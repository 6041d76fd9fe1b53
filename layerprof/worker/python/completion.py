"""Finishes the work that a call leaves to its lazy or asynchronous result."""

import contextlib
import functools
import io
import itertools
import sys
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import Any

from layerprof.worker.python.reachable import is_jax_array

MAX_ITEMS = 10**7  # of an iterator, which may be infinite
# In a longer container, plain first and last items are assumed to be typical. Scanning all items
# would add to the time of the call.
MAX_SCANNED_ITEMS = 64
MAX_DEPTH = 8
PLAIN_TYPES = frozenset((int, float, complex, bool, str, bytes, type(None)))
# Handles of deferred work: the module, the class, and the method that returns the result.
HANDLES = (
    ("concurrent.futures", "Future", "result"),
    ("multiprocessing.pool", "AsyncResult", "get"),
    ("threading", "Thread", "join"),
    ("multiprocessing.process", "BaseProcess", "join"),
    ("subprocess", "Popen", "wait"),
    ("dask.typing", "DaskCollection", "compute"),
    ("polars", "LazyFrame", "collect"),
)


class UnfinishedWork(Exception):
    """The work of a call cannot be waited for."""


class Completer:
    """Completes the results of calls, and records whether any of them needed it."""

    def __init__(self) -> None:
        self.has_waited = False
        self._has_jax_result = False

    def complete(self, result: object) -> Any:
        """Return `result` with its iterators replaced by lists, and its awaitables by values."""
        self._has_jax_result = False
        result = self._resolve(result, MAX_DEPTH)
        self.has_waited |= synchronize_devices(include_jax=not self._has_jax_result)
        return result

    def _resolve(self, value: Any, depth: int) -> Any:
        if type(value) in PLAIN_TYPES or depth == 0:
            return value
        if isinstance(value, list | tuple | dict):
            return self._resolve_items(value, depth - 1)
        if is_jax_array(value):
            self.has_waited = self._has_jax_result = True
            return value.block_until_ready()
        if isinstance(value, Awaitable | AsyncIterator):
            result = _run_coroutine(_await_result(value))
        elif isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            result = _require_finite(list(itertools.islice(value, MAX_ITEMS + 1)))
        elif method := _find_wait_method(value):
            result = getattr(value, method)()
        else:
            return value
        self.has_waited = True
        return self._resolve(result, depth - 1)

    def _resolve_items(self, container: Any, depth: int) -> Any:
        items = container.values() if isinstance(container, dict) else container
        if len(items) > MAX_SCANNED_ITEMS and all(
            map(_is_plain, (next(iter(items)), next(reversed(items))))
        ):
            return container
        resolved = [self._resolve(item, depth) for item in items]
        if all(new is old for new, old in zip(resolved, items, strict=True)):
            return container
        if isinstance(container, dict):
            return dict(zip(container, resolved, strict=True))
        return tuple(resolved) if isinstance(container, tuple) else resolved


def synchronize_devices(include_jax: bool = True) -> bool:
    """Wait for the work that PyTorch, CuPy and JAX have queued. Return whether any is in use."""
    is_used = False
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        current_device = torch.cuda.current_device()
        for device in range(torch.cuda.device_count()):
            # Synchronizing an unused device would create a context on it.
            if device == current_device or torch.cuda.memory_reserved(device):
                torch.cuda.synchronize(device)
        is_used = True
    if (cupy := sys.modules.get("cupy")) and cupy.get_default_memory_pool().total_bytes():
        cupy.cuda.runtime.deviceSynchronize()
        is_used = True
    if include_jax and (jax := sys.modules.get("jax")) and _has_jax_backend():
        for array in jax.live_arrays():
            is_used = True
            with contextlib.suppress(RuntimeError):  # its buffer was donated to another array
                array.block_until_ready()
    return is_used


def _has_jax_backend() -> bool:
    """`jax.live_arrays` would start a back end, with its threads, if there is none."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    return bool(getattr(bridge, "backends_are_initialized", lambda: True)())


def _is_plain(value: Any, depth: int = MAX_DEPTH) -> bool:
    if isinstance(value, list | tuple | dict) and depth:
        items = value.values() if isinstance(value, dict) else value
        return all(_is_plain(item, depth - 1) for item in itertools.islice(items, 8))
    return type(value) in PLAIN_TYPES


def _find_wait_method(value: object) -> str | None:
    for module, class_name, method in HANDLES:
        if isinstance(value, getattr(sys.modules.get(module), class_name, ())):
            return method
    return None


def _require_finite(items: list[object]) -> list[object]:
    if len(items) > MAX_ITEMS:
        raise UnfinishedWork(
            f"the call returns an iterator of more than {MAX_ITEMS:,} items; consume it in the call"
        )
    return items


async def _await_result(value: Awaitable[object] | AsyncIterator[object]) -> object:
    if isinstance(value, Awaitable):
        return await value
    items = []
    async for item in value:
        items.append(item)
        if len(items) > MAX_ITEMS:
            break
    return _require_finite(items)


@functools.cache
def _get_event_loop() -> Any:
    import asyncio

    return asyncio.new_event_loop()


def _run_coroutine(coroutine: Any) -> object:
    """Run `coroutine`, and then the tasks that it has left pending."""
    import asyncio

    if asyncio._get_running_loop():
        coroutine.close()
        raise UnfinishedWork("the call returns an awaitable, and an event loop is already running")
    loop = _get_event_loop()
    result = loop.run_until_complete(coroutine)
    while tasks := asyncio.all_tasks(loop):
        loop.run_until_complete(asyncio.gather(*tasks))
    return result
