"""The options of layers and models: element type, variant, threads and SGD settings."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import numpy as np
from numpy.typing import DTypeLike
from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from layerprof import _core
from layerprof.base import limits
from layerprof.base.errors import format_choices, make_choice_error
from layerprof.config.schema import Count, Integer, Table, to_list
from layerprof.worker.catalog import KernelVariant

Rate = Annotated[float, Field(ge=0, le=1e6)]


# Cached because options may change at every step, and the query takes longer than a small step.
_list_isas = functools.cache(_core.list_isas)


_BUILTIN_VARIANTS = [
    (class_name, impl, params) for class_name, _, impl, params in _core.list_variants()
]


@functools.cache
def _collect_params_by_variant(
    layer_types: frozenset[str], user_variants: tuple[KernelVariant, ...]
) -> dict[str, set[str]]:
    params_by_variant: dict[str, set[str]] = {}
    user_entries = ((variant.class_name, variant.name, variant.params) for variant in user_variants)
    for class_name, impl, params in (*_BUILTIN_VARIANTS, *user_entries):
        if class_name.removesuffix("_layer_t") in layer_types:
            params_by_variant.setdefault(impl, set()).update(params)
    return params_by_variant


def isas() -> list[str]:
    """Return the instruction sets that tuned kernels can use on this processor, best first."""
    return list(_list_isas())


def _normalize_dtype(dtype: Any) -> Any:
    if isinstance(dtype, type | np.dtype):
        dtype = np.dtype(dtype).name
    return {"float32": "f32", "float64": "f64"}.get(str(dtype), dtype)


def _make_absolute(files: list[Path]) -> list[Path]:
    return [file.expanduser().absolute() for file in files]


class Options(Table):
    """The validated options. docs/nn.md describes each of them."""

    dtype: Annotated[Literal["f64", "f32"], BeforeValidator(_normalize_dtype)] = "f64"
    seed: Annotated[Integer, Field(ge=0, lt=2**64)] = 0
    impl: str = "tuned"
    kernels: Annotated[list[Path], BeforeValidator(to_list), AfterValidator(_make_absolute)] = (
        Field([])
    )
    check: bool = True
    threads: Annotated[Integer, Field(ge=1, le=limits.THREADS)] | None = None
    isa: str | None = None  # None selects the best one
    params: Mapping[str, Count] = {}
    learning_rate: Rate = 0.01
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: Rate = 0.0005

    @field_validator("isa")
    @classmethod
    def _validate_isa(cls, isa: str | None) -> str | None:
        if isa is not None and isa not in isas():
            raise ValueError(
                f"this processor has no such instruction set{format_choices(isa, isas())}"
            )
        return isa

    def check_variant(
        self, layer_types: frozenset[str], user_variants: tuple[KernelVariant, ...]
    ) -> None:
        """Raise InputError unless one of `layer_types` has `impl`, and it reads all `params`."""
        params_by_variant = _collect_params_by_variant(layer_types, user_variants)
        if self.impl not in params_by_variant:
            raise make_choice_error("impl", self.impl, sorted(params_by_variant))
        for name in self.params:
            if name not in params_by_variant[self.impl]:
                raise make_choice_error(
                    f"with impl = {self.impl!r}, parameter",
                    name,
                    sorted(params_by_variant[self.impl]) or ["none"],
                )


class OptionKeywords(TypedDict, total=False):
    """The fields of `Options` as keyword arguments, for type checkers."""

    dtype: DTypeLike
    seed: int
    impl: str
    kernels: str | Path | Sequence[str | Path]
    check: bool
    threads: int | None
    isa: str | None
    params: Mapping[str, int]
    learning_rate: float
    momentum: float
    weight_decay: float
