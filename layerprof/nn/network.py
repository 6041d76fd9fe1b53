"""The base class of layers and models: options, shapes, and views of the trainable tensors."""

import functools
import os
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from layerprof.base.errors import InputError
from layerprof.base.machine import detect_machine, read_available_memory
from layerprof.config.schema import validate
from layerprof.nn.options import Options, isas
from layerprof.nn.user_variants import build_user_variants, load_user_variants
from layerprof.worker.catalog import KernelVariant

if TYPE_CHECKING:
    from layerprof._core import _Network as Native
else:
    Native = object

Array: TypeAlias = NDArray[np.floating[Any]]
T = TypeVar("T")

# Network.__init__ sets these, so they are not pickled. Release 0.1.0 also stored `_plan`.
REBUILT_ATTRIBUTES = frozenset(
    ("_spec", "_layer_types", "_options", "_user_variants", "_alias", "_checked_batches", "_plan")
)


class Option(Generic[T]):
    """A descriptor for an option that may be changed between calls."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, network: "Network", owner: type) -> T:
        if network is None:
            return self
        value: Any = getattr(network._options, self._name)
        return MappingProxyType(value) if isinstance(value, dict) else value  # type: ignore[return-value]

    def __set__(self, network: "Network", value: T) -> None:
        options = validate(Options, {**vars(network._options), self._name: value})
        network._apply_options(options, reload_variants=self._name == "impl")


class Network(Native):
    """A mixin that must precede a class of layerprof._core among the bases.

    Compute methods are inherited from that class. Those that take a new batch call
    `_check_user_variants` first.
    """

    impl = Option[str]()
    threads = Option[int | None]()
    isa = Option[str | None]()
    params = Option[Mapping[str, int]]()
    learning_rate = Option[float]()
    momentum = Option[float]()
    weight_decay = Option[float]()
    _user_variants: tuple[KernelVariant, ...]
    _alias: str
    # The batch sizes at which the user's variants have passed, for each combination of options.
    # None if there is nothing to check.
    _checked_batches: dict[object, set[int]] | None

    def __init__(
        self,
        sample_shape: Sequence[int],
        layers: Sequence[Mapping[str, Any]],
        loss: str,
        keywords: Mapping[str, Any],
    ) -> None:
        options = validate(Options, keywords)
        self._spec = (sample_shape, layers, loss)
        self._layer_types = frozenset(layer["type"] for layer in layers)
        layer_specs = [_to_string_values(layer) for layer in layers]
        is_single_precision = options.dtype == "f32"
        super().__init__(
            sample_shape,
            layer_specs,
            loss,
            is_single_precision,
            options.seed,
            read_available_memory(),
        )
        self._apply_options(options, reload_variants=True)

    def __reduce__(self) -> tuple[Any, ...]:
        """Support pickle and copy. Saves the parameters and velocities, but not the last batch.

        Users store pickles, so they hold only built-in types, arrays and public names.
        """
        options = self._options.model_dump(mode="json")
        arguments = (type(self), self._spec, options, self._get_trainable_tensors())
        return restore_network, arguments, self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return _select_user_attributes(vars(self))

    def __setstate__(self, state: dict[str, Any] | tuple[dict[str, Any], ...]) -> None:
        # Release 0.1.0 stored a layer's state as two dicts.
        for attributes in state if isinstance(state, tuple) else [state]:
            for name, value in _select_user_attributes(attributes).items():
                setattr(self, name, value)

    @property
    def dtype(self) -> np.dtype[np.floating[Any]]:
        """The element type of all tensors."""
        return np.dtype(np.float32 if self._options.dtype == "f32" else np.float64)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one input sample, without the batch axis."""
        return self._get_shapes()[0]

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape of one output sample, without the batch axis."""
        return self._get_shapes()[1]

    def _apply_options(self, options: Options, reload_variants: bool) -> None:
        """Validate and apply `options`. With `reload_variants`, also rebuild the user's code."""
        user_variants = (
            tuple(build_user_variants(options.kernels, options.impl))
            if reload_variants
            else self._user_variants
        )
        options.check_variant(self._layer_types, user_variants)
        alias = load_user_variants(options.impl, user_variants) if reload_variants else self._alias
        self._configure(
            alias,
            options.threads or _get_default_thread_count(),
            options.isa or isas()[0],
            _to_string_values(options.params),
            options.learning_rate,
            options.momentum,
            options.weight_decay,
        )
        self._options, self._user_variants, self._alias = options, user_variants, alias
        if reload_variants:
            self._checked_batches = {} if options.check and alias != options.impl else None

    def _check_user_variants(self, inputs: ArrayLike) -> None:
        """Check the user's variants at the batch size of `inputs`, unless that has been done."""
        options, shape = self._options, np.shape(inputs)
        if self._checked_batches is None or shape[1:] != self.input_shape or not shape[0]:
            return  # the compute method rejects an invalid shape
        key = options.threads, options.isa, tuple(options.params.items())
        batches = self._checked_batches.setdefault(key, set())
        if shape[0] in batches:
            return
        # Imported here because it imports pandas, which is slow to load.
        from layerprof.nn.variant_check import check_user_variants

        thread_count = options.threads or _estimate_openmp_thread_count()
        check_user_variants(
            self._spec,
            options,
            [v for v in self._user_variants if v.name == options.impl],
            batch=shape[0],
            thread_count=thread_count,
            races=not batches,
        )
        batches.add(shape[0])


def restore_network(
    network_class: type[Network],
    spec: tuple[Any, Any, str],
    options: Mapping[str, Any] | Options,
    tensors: Mapping[str, Array],
) -> Network:
    """Rebuild a pickled network. Stored pickles depend on this function's name and parameters."""
    network = network_class.__new__(network_class)
    Network.__init__(network, *spec, dict(options))
    for name, view in network._get_trainable_tensors().items():
        view[...] = tensors[name]
    return network


_restored = restore_network  # the name in the pickles of release 0.1.0


def _select_user_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name not in REBUILT_ATTRIBUTES}


@functools.cache
def _get_default_thread_count() -> int:
    """Return the CPU quota if it is the limit, and otherwise 0, which selects OpenMP's default.

    OpenMP considers the affinity mask, but not a container's quota.
    """
    machine = detect_machine()
    is_quota_limited = machine.usable_cpus < machine.cpus and "OMP_NUM_THREADS" not in os.environ
    return machine.usable_cpus if is_quota_limited else 0


def _estimate_openmp_thread_count() -> int:
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (requested.isdecimal() and int(requested)) or detect_machine().usable_cpus


def validate_array(name: str, values: ArrayLike, destination: Array) -> NDArray[Any]:
    """Return `values` as an array, if it can be copied to `destination` without broadcasting."""
    array = np.asarray(values)
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} has dtype {array.dtype}, but must hold real numbers")
    if array.shape != destination.shape:
        raise InputError(f"{name} has shape {array.shape}, but must have {destination.shape}")
    return array


def _to_string_values(settings: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(value).lower() for name, value in settings.items()}
