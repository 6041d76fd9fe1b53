"""The entry point for PyTorch models. It is separate so that importing `nn` needs no PyTorch."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch


def convert(module: "torch.nn.Module", example: Any) -> "torch.nn.Module":
    """Return a copy of `module` for inference, whose layers run the tuned kernels.

    `example` is the module's input: a tuple gives several arguments, and a mapping gives them by
    name. It shows which operations can be fused, and the copy is checked against `module` on it.
    Later inputs may have other shapes. Neither argument is modified.
    """
    from layerprof.nn.pytorch.conversion import convert_module

    return convert_module(module, example)
