"""The variants, workloads and layers that compiled code registers."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from layerprof.base import native
from layerprof.base.errors import InputError
from layerprof.config.model import Model
from layerprof.store.columns import LAB_VARIANTS
from layerprof.toolchain import gcc
from layerprof.toolchain.compiler import Build
from layerprof.worker.process import Reply, RequestError, Worker, WorkerError

# The kinds of workload that a worker has built in. A user's workload is a kind of its own.
CNN = "cnn"  # a layer, or a whole training step
WHOLE_PROGRAM = "whole program"  # a command
PYTHON_CALL = "python call"  # a Python function, or a layer of a PyTorch model
PEER = "peer"  # a layer that another library's operators compute

LOAD_TIMEOUT = 10  # seconds

VariantKey = tuple[str, str, str]


@dataclass(frozen=True)
class Variant:
    """One implementation of a function. Each subclass has an executor that runs it."""

    kind: str  # of workload
    class_name: str  # the layer type, or the workload's name
    function: str
    name: str  # the value of `impl` that selects it
    params: tuple[str, ...]  # the names of the parameters that it reads
    file: Path
    follows_isa: bool = field(default=False, kw_only=True)  # it dispatches on the config's `isa`

    is_native: ClassVar[bool] = False  # it is compiled from source that layerprof has
    uses_cpu_threads: ClassVar[bool] = True  # `threads`, `wait_policy` and `bind` apply to it
    supports_step: ClassVar[bool] = True  # it can be part of a whole training step

    @property
    def key(self) -> VariantKey:
        return (self.class_name, self.function, self.name)

    @property
    def builds(self) -> tuple[Build, ...]:
        """The builds that a worker must load to run it."""
        return ()

    @property
    def is_builtin(self) -> bool:
        """Whether its code is in layerprof's own library."""
        return False

    @property
    def fixed_isa(self) -> str | None:
        """The value of the column `isa` unless it `follows_isa`. None is the plain ISA."""
        return ""

    @property
    def source_files(self) -> tuple[Path, ...]:
        """The files whose text is stored with the results."""
        return (self.file,)

    def build_command_line(self, values: Mapping[str, Any]) -> list[str]:
        """Return the command that it runs for these placeholder values, or [] if it runs none."""
        return []


@dataclass(frozen=True)
class KernelVariant(Variant):
    """A C++ function: built in, or compiled from a user's file."""

    build: Build | None = None  # None if it is built in

    is_native = True

    @property
    def builds(self) -> tuple[Build, ...]:
        return (self.build,) if self.build else ()

    @property
    def is_builtin(self) -> bool:
        return self.build is None

    @property
    def fixed_isa(self) -> str | None:
        return self.build.isa if self.build else None

    @property
    def source_files(self) -> tuple[Path, ...]:
        compiled_files = (self.build.source, *self.build.helper_sources) if self.build else ()
        return (self.file, *compiled_files)


@dataclass(frozen=True)
class Catalog:
    """What one library registers."""

    isas: list[str]  # best first
    plain_isa: str
    variants: list[KernelVariant]
    settings: dict[str, list[str]]  # by workload: the parameters that its set-up reads


@dataclass(frozen=True)
class LayerInfo:
    type: str
    out_shape: list[int]
    elements: int  # in all its tensors
    weights: int
    flops: float  # of `activate`


@functools.cache
def get_builtin_catalog() -> Catalog:
    with Worker() as worker:
        return _parse_catalog(worker.send_request("catalog"))


def load_catalog(build: Build) -> Catalog:
    """Load a user's library in a worker, and return what it adds to the built-in catalog."""
    try:
        with Worker() as worker:
            if build.reference_library:
                worker.load_library(build.reference_library, LOAD_TIMEOUT)
            previous_reply = worker.send_request("catalog")
            worker.load_library(build.library, LOAD_TIMEOUT)
            reply = worker.send_request("catalog")
    except WorkerError as error:
        raise InputError(f"{build.source} cannot be loaded: {_explain_load_error(error)}") from None
    for key in ("variants", "kinds"):
        for record in previous_reply[key]:
            reply[key].remove(record)
    if not reply["variants"]:
        raise InputError(f"{build.source} calls neither add_variant nor add_workload")
    kinds = [CNN, *(kind["name"] for kind in reply["kinds"])]
    for kind in kinds:
        if kinds.count(kind) > 1:
            raise InputError(f"{build.source} names a workload {kind!r}, which is taken")
    return _parse_catalog(reply, build)


def _explain_load_error(error: WorkerError) -> str:
    """Replace the loader's message, which has a cache path and a mangled name, where possible."""
    if not isinstance(error, RequestError) or not (symbol := error.reply.get("undefined_symbol")):
        return str(error)
    name = gcc.run_binutils("c++filt", symbol).strip()
    remedy = "List the source, object or archive that defines it in `kernels`"
    if name != symbol and "::" not in name.partition("(")[0]:
        remedy += '; if it is written in C, declare it extern "C"'
    return f"undefined symbol {name}. {remedy}"


def require_unique_name(variant: Variant, known_variants: Mapping[VariantKey, Variant]) -> None:
    """Raise InputError if a user's variant has a name that is reserved or already registered."""
    prefix = f"{variant.file} names a variant of {variant.class_name} {variant.function}"
    if other := known_variants.get(variant.key):
        raise InputError(
            f"{prefix} {variant.name!r}, as {other.file.name} does; choose another name"
        )
    # A layer's variant named `reference` would be checked against itself.
    reserved_names = ("", "all", "reference") if variant.kind == CNN else ("", "all")
    if variant.name in reserved_names:
        raise InputError(f"{prefix} {variant.name!r}; choose another name")


def _parse_catalog(reply: Reply, build: Build | None = None) -> Catalog:
    variants = [
        KernelVariant(
            kind=record["kind"],
            class_name=record["subject"],
            function=record["function"],
            name=record["name"],
            params=tuple(record["params"]),
            file=Path(record["file"]) if build else native.locate_builtin_source(record["file"]),
            follows_isa=record["follows_isa"],
            build=build,
        )
        for record in reply["variants"]
    ]
    return Catalog(
        isas=reply["isas"],
        plain_isa=reply["plain_isa"],
        variants=variants if build else sorted(variants, key=_get_display_order),
        settings={kind["name"]: kind["settings"] for kind in reply["kinds"]},
    )


def _get_display_order(variant: Variant) -> tuple[bool, int, str]:
    """Sort the lab's variants first, in the lab's order, and `tuned` last."""
    order: Sequence[str] = (*LAB_VARIANTS, variant.name)
    return (variant.name == "tuned", order.index(variant.name), variant.name)


def build_model_request(model: Model, batch: int) -> dict[str, object]:
    return {
        "input": model.get_input_shape(batch),
        "layers": model.get_layer_settings(),
        "loss": model.loss,
    }


def describe_layers(model: Model, batch: int) -> list[LayerInfo]:
    """Return each layer's shape and size. Raises InputError if the layers do not fit together."""
    try:
        with Worker() as worker:
            reply = worker.send_request("describe", {"model": build_model_request(model, batch)})
    except RequestError as error:
        raise InputError(f"model {model.name!r} at batch = {batch} is not valid: {error}") from None
    return [LayerInfo(**layer) for layer in reply["layers"]]
