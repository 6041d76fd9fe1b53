"""Saves and restores the data that a Python call can reach, to make the call repeatable."""

import collections
import operator
import sys
from typing import Any

from layerprof.worker.python.reachable import CONTAINERS, is_array, is_tensor, iter_reachable


class Snapshot:
    """A copy of the mutable data that is reachable from `call`.

    Arrays and tensors are included wherever they are. Containers are included only outside objects,
    because an object's containers may hold state that a library initializes once.
    """

    def __init__(self, call: object) -> None:
        self.data: dict[str, Any] = {}  # by variable, with an ordinal if it has several
        counts = collections.Counter[str]()
        for value, variable, in_object in iter_reachable(call):
            if _is_mutable_data(value, in_object):
                suffix = f" (part {counts[variable]})" if counts[variable] else ""
                self.data[f"{variable or 'data'}{suffix}"] = value
                counts[variable] += 1
        self._saved = {name: _copy_data(data) for name, data in self.data.items()}
        self._changed: list[str] = []
        # A write to a shared mapping reaches a file or another process.
        ranges = _list_shared_mappings() if any(map(_get_address, self.data.values())) else []
        self.private_data = {
            name: data
            for name, data in self.data.items()
            if not any(_get_address(data) in addresses for addresses in ranges)
        }

    def find_changed(self) -> dict[str, Any]:
        """Return the data that differs from the copy, by name."""
        return {
            name: data
            for name, data in self.data.items()
            if not _is_unchanged(data, self._saved[name])
        }

    def restore_changed(self) -> None:
        """Restore the data that the first modifying call changed."""
        self._changed = self._changed or list(self.find_changed())
        for name in self._changed:
            _restore_data(self.data[name], self._saved[name])

    def restore_all(self) -> None:
        """Rewrite all private data, and any shared data that has changed."""
        for name, data in self.data.items():
            if name in self.private_data or not _is_unchanged(data, self._saved[name]):
                _restore_data(data, self._saved[name])


def _get_address(data: Any) -> int:
    return int(data.data_ptr() if is_tensor(data) else data.ctypes.data if is_array(data) else 0)


def _list_shared_mappings() -> list[range]:
    with open("/proc/self/maps", "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
        fields = [line.split()[:2] for line in file]
    bounds = (addresses.split(b"-") for addresses, mode in fields if mode.endswith(b"s"))
    return [range(int(start, 16), int(end, 16)) for start, end in bounds]


def _is_mutable_data(value: Any, in_object: bool) -> bool:
    if is_array(value):
        return bool(value.flags.writeable)
    if is_tensor(value):
        is_strided = value.layout == sys.modules["torch"].strided
        # The elements of an expanded tensor share memory, so PyTorch refuses to write to it.
        return is_strided and not value.is_meta and (0 not in value.stride() or value.numel() < 2)
    return isinstance(value, CONTAINERS) and not in_object


def _copy_data(data: Any) -> Any:
    if is_tensor(data):
        return data.detach().clone()
    return dict(data) if isinstance(data, dict) else data.copy()


def _restore_data(data: Any, saved: Any) -> None:
    """Restore `data` in place, so that its address does not change."""
    if is_tensor(data):
        with sys.modules["torch"].inference_mode(data.is_inference()):
            data.data.copy_(saved)
    elif is_array(data):
        data[...] = saved
    else:
        data.clear()
        (data.update if isinstance(data, dict | set) else data.extend)(saved)


def _is_unchanged(data: Any, saved: Any) -> bool:
    if is_tensor(data):
        return bool(data.equal(saved))
    if is_array(data):
        return bool(data.tobytes() == saved.tobytes())
    if isinstance(data, set | bytearray):
        return bool(data == saved)
    if isinstance(data, dict):
        data, saved = [*data, *data.values()], [*saved, *saved.values()]
    return len(data) == len(saved) and all(map(operator.is_, data, saved))
