"""Other libraries' operators as variants of the built-in layers. Their code is in worker/python."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from layerprof.plan.python_variant import PythonVariant
from layerprof.worker import python
from layerprof.worker.catalog import PEER

LAYER_TYPES = {
    "torch": ("conv", "fc", "pool", "relu", "softmax", "dropout"),
    "numpy": ("conv", "fc", "relu", "softmax"),
}
LIBRARIES_WITH_STEP = ("torch",)
WEIGHTED_LAYER_TYPES = {"conv", "fc"}
LAYOUTS = ("channels last", "channels first")


@dataclass(frozen=True)
class PeerVariant(PythonVariant):
    """Its `name` is the library's."""


def list_peer_variants() -> Iterator[PeerVariant]:
    for library, layer_types in LAYER_TYPES.items():
        file = Path(python.__file__).with_name(f"{library}_peer.py")
        modules = (f"{python.__name__}.{file.stem}",)
        for layer_type in layer_types:
            functions = ["activate", "calc_grads"]
            if layer_type in WEIGHTED_LAYER_TYPES:
                functions.append("fix_weights")
            for function in functions:
                yield PeerVariant(
                    PEER, f"{layer_type}_layer_t", function, library, (), file, modules
                )


def list_backends(
    library: str, layers: Sequence[dict[str, Any]], function: str, dtype: str
) -> list[str]:
    """Return the combinations of memory layout and math library that can run `layers`."""
    if library != "torch":
        return [""]
    layer_types = {layer["type"] for layer in layers}
    layouts = LAYOUTS if layer_types & {"conv", "pool"} else ("",)
    math_libraries = ["oneDNN", "BLAS"] if dtype == "f32" else ["BLAS"]
    if not layer_types & WEIGHTED_LAYER_TYPES:
        math_libraries = [""]
    elif layer_types >= WEIGHTED_LAYER_TYPES and dtype == "f32":
        math_libraries.insert(1, "oneDNN and BLAS")  # for conv and for fc, respectively
    # PyTorch 2.16 corrupts its heap on the weight gradient of a strided 1×1 convolution.
    corrupts_heap = function not in ("activate", "calc_grads") and any(
        layer["type"] == "conv" and layer["size"] == 1 and layer["stride"] > 1 for layer in layers
    )
    return [
        ", ".join(filter(None, (layout, math_library)))
        for math_library in math_libraries
        for layout in layouts
        if not (corrupts_heap and layout == "channels last" and "oneDNN" in math_library)
    ]
