"""A user's function, bound to its arguments in a worker."""

import functools
import io
import itertools
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import FunctionType
from typing import Any, Self

from layerprof.worker.python.bound import BoundCall
from layerprof.worker.python.completion import Completer, synchronize_devices
from layerprof.worker.python.reachable import is_library_file, is_user_module, iter_reachable
from layerprof.worker.python.snapshot import Snapshot

Request = Mapping[str, Any]
INFINITE_ITERATORS = (itertools.count, itertools.cycle, itertools.repeat)


def load_pickle(path: str, buffers: Iterable[object] = ()) -> Any:
    with open(path, "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
        try:
            return pickle.load(file, buffers=buffers)
        except AttributeError as error:
            raise pickle.UnpicklingError(
                f"a worker cannot load the function ({error}); define that name in a module that "
                "can be imported"
            ) from None


class UserCall:
    """The function that `request` describes, with the arguments that its `setup` returns."""

    def __init__(
        self,
        request: Request,
        function: Callable[..., object] | None = None,
        setup_arguments: Mapping[str, Any] | None = None,
    ) -> None:
        self.request = request
        self.function = load_pickle(request["pickle"]) if function is None else function
        self.setup_arguments = _run_setup(request) if setup_arguments is None else setup_arguments
        arguments = request["arguments"] | {
            name: value
            for name, value in self.setup_arguments.items()
            if request["takes"] is None or name in request["takes"]
        }
        self.call = functools.partial(self.function, **arguments) if arguments else self.function
        synchronize_devices()

    @functools.cached_property
    def snapshot(self) -> Snapshot:
        """The data at the first use of this property, which must precede the first call."""
        return Snapshot(self.call)

    def restore(self) -> None:
        self.snapshot.restore_changed()
        synchronize_devices(include_jax=False)

    def restore_all(self) -> None:
        self.snapshot.restore_all()
        synchronize_devices(include_jax=False)

    def rebuild(self) -> Self:
        """Return a call with new arguments, and with none of the state that earlier calls left.

        A function that holds compiled code is kept, since a new copy would compile it again.
        """
        keeps_function = holds_compiled_code(self.function)
        if keeps_function:
            self.restore_all()
        else:
            _unload_user_modules()
        rebuilt = type(self)(self.request, self.function if keeps_function else None)
        rebuilt.restore_all()  # this pre-faults the pages of its arrays
        return rebuilt

    def has_finite_iterator(self) -> bool:
        """Return whether the call can reach an iterator or input stream, which it may exhaust."""
        return any(
            isinstance(value, Iterator)
            and not (in_object or isinstance(value, INFINITE_ITERATORS))
            and (not isinstance(value, io.IOBase) or (not value.closed and value.readable()))
            for value, _, in_object in iter_reachable(self.call)
        )


def bind_timed_call(request: Request) -> BoundCall:
    """Bind a call with only those steps around it that its check found to be necessary."""
    user_call, completer = UserCall(request), Completer()
    if request["restore_by_set_up"]:
        user_call.restore_all()

    def rebuild() -> None:
        nonlocal user_call
        user_call = user_call.rebuild()

    def call_and_complete() -> None:
        completer.complete(user_call.call())

    if request["rebuilds_call"]:
        call = call_and_complete if request["awaits_result"] else lambda: user_call.call()
        return BoundCall(call, restore=rebuild)
    call = call_and_complete if request["awaits_result"] else user_call.call
    return BoundCall(call, restore=user_call.restore)


def holds_compiled_code(root: object) -> bool:
    """Return whether `root` reaches a library's callable object, as a JIT compiler returns."""

    def is_library_wrapper(value: object) -> bool:
        if isinstance(value, FunctionType):
            wrapped = getattr(value, "__wrapped__", None)
            file = value.__code__.co_filename
            return bool(wrapped) and is_library_file(file) and not _is_standard(value.__globals__)
        module = sys.modules.get(type(value).__module__)
        return callable(value) and not (
            module is None
            or is_user_module(module)
            or _is_standard(vars(module))
            or module.__name__.partition(".")[0] == "numpy"
        )

    return any(is_library_wrapper(item.value) for item in iter_reachable(root))


def _is_standard(module_globals: Mapping[str, Any]) -> bool:
    name = module_globals.get("__name__", "").partition(".")[0]
    return name in sys.stdlib_module_names or name == "__main__"


def _run_setup(request: Request) -> Mapping[str, Any]:
    if not (setup := request["setup"]):
        return {}
    arguments = load_pickle(setup["pickle"])(**setup["arguments"])
    if not isinstance(arguments, Mapping):
        raise TypeError(f"setup must return a dict of arguments, not {type(arguments).__name__}")
    return arguments


def _unload_user_modules() -> None:
    """Make the next import rerun the user's modules. Extension modules cannot be loaded twice."""
    modules = dict(sys.modules)
    native_packages = {
        name.partition(".")[0]
        for name, module in modules.items()
        if str(getattr(module, "__dict__", {}).get("__file__")).endswith(".so")
    }
    for name, module in modules.items():
        if is_user_module(module) and name.partition(".")[0] not in native_packages:
            del sys.modules[name]
