from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, type_check_only

from numpy import floating
from numpy.typing import ArrayLike, NDArray

_Array: TypeAlias = NDArray[floating[Any]]

@type_check_only
class _Network:
    def __init__(
        self,
        sample_shape: Sequence[int],
        layers: Sequence[Mapping[str, str]],
        loss: str,
        single_precision: bool,
        seed: int,
        memory_limit: int,
        /,
    ) -> None: ...
    def _configure(
        self,
        impl: str,
        threads: int,
        isa: str,
        params: Mapping[str, str],
        learning_rate: float,
        momentum: float,
        weight_decay: float,
        /,
    ) -> None: ...
    def _get_trainable_tensors(self) -> dict[str, _Array]: ...
    def _get_shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]: ...

class Layer(_Network):
    training: bool
    def activate(self, inputs: ArrayLike, out: _Array | None = None) -> _Array: ...
    def calc_grads(self, grads: ArrayLike, out: _Array | None = None) -> _Array: ...
    def fix_weights(self, grads: ArrayLike) -> None: ...
    def calc_grads_and_fix_weights(self, grads: ArrayLike, out: _Array | None = None) -> _Array: ...

class Model(_Network):
    def predict(self, inputs: ArrayLike) -> _Array: ...
    def _score(
        self, inputs: ArrayLike, targets: ArrayLike, updates_weights: bool, /
    ) -> tuple[float, _Array]: ...

class PackedConv:
    def __init__(
        self,
        in_shape: Sequence[int],
        filters: int,
        window: tuple[int, int, int],
        weights: int,
        biases: int,
        /,
    ) -> None: ...
    def activate(
        self,
        in_shape: Sequence[int],
        inputs: int,
        outputs: int,
        residual: int,
        bounds: tuple[float, float],
        threads: int,
        /,
    ) -> None: ...

def max_pool(
    in_shape: Sequence[int],
    window: tuple[int, int, int],
    inputs: int,
    outputs: int,
    threads: int,
    /,
) -> None: ...
def list_variants() -> list[tuple[str, str, str, list[str]]]: ...
def load_variants(name: str, alias: str, libraries: Sequence[bytes], /) -> None: ...
def list_isas() -> list[str]: ...
