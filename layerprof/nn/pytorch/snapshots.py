"""Detects changes to the tensors from which packed weights were made.

PyTorch's version counters miss writes through `.data` and NumPy, and a checksum would cost as much
as the layer. A snapshot is instead a copy-on-write clone: it uses no memory, and any request for
write access moves the tensor's data to a new address.
"""

from collections.abc import Sequence

import torch


def is_watchable(tensor: torch.Tensor) -> bool:
    """Return whether all writes to `tensor` go through PyTorch, so that a snapshot detects them.

    A storage is not resizable if NumPy or a mapped file shares it.
    """
    storage = tensor.untyped_storage()
    return bool(storage.resizable() and not storage.is_shared())


def make_watchable(tensor: torch.Tensor) -> None:
    """Give a tensor that nothing else refers to its own storage, as needed after `torch.load`."""
    if tensor.is_cpu and not is_watchable(tensor):
        tensor.data = tensor.data.clone()


class Snapshot:
    """The state of some watchable tensors. None stands for an omitted tensor, such as a bias."""

    def __init__(self, tensors: Sequence[torch.Tensor | None]) -> None:
        self._clones = [torch._lazy_clone(t.detach()) for t in tensors if t is not None]
        self._layouts = _get_layouts(tensors)

    def matches(self, tensors: Sequence[torch.Tensor | None]) -> bool:
        try:
            return _get_layouts(tensors) == self._layouts
        except RuntimeError:  # a tensor without storage, such as a sparse one
            return False


def _get_layouts(tensors: Sequence[torch.Tensor | None]) -> list[object]:
    return [t if t is None else (t.const_data_ptr(), t.shape, t.stride()) for t in tensors]
