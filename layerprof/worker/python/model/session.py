"""The state of a worker that serves every point of a model: each variant is built only once."""

import contextlib
import ctypes
import functools
from collections.abc import Mapping
from typing import Any

import torch

from layerprof.store.model_variants import REFERENCE_VARIANT
from layerprof.worker.python.agreement import InputScale, Rule
from layerprof.worker.python.bound import BoundCall
from layerprof.worker.python.exceptions import format_exception
from layerprof.worker.python.model.markers import MarkedPass
from layerprof.worker.python.model.passes import ModelPass
from layerprof.worker.python.model.variants import BUILDERS
from layerprof.worker.python.model.work import describe_pass
from layerprof.worker.python.torch_layer import load_call
from layerprof.worker.python.values import freeze, is_comparable


class ModelSession:
    """Binds the passes of the pickled call at `path`. It also runs the check's trials."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._passes: dict[str, ModelPass] = {}  # by variant
        self._first_results: dict[tuple[str, int], object] = {}  # by variant and thread count
        self._build_errors: dict[tuple[str, int], Exception] = {}
        self._marked_pass: MarkedPass | None = None

    def bind(self, request: Mapping[str, Any]) -> BoundCall:
        """Return the call of the request's variant, which replaces the previously bound one."""
        self._remove_markers()
        key = request["variant"], request["threads"]
        try:
            model_pass = self._prepare_pass(*key)
        except Exception as error:
            if key[0] == REFERENCE_VARIANT or not request["is_checked"]:
                raise
            # An exception would end this worker, which the other variants still need.
            self._build_errors[key] = error
            return BoundCall(lambda: None)
        model_pass.restore()
        if request["is_marked"]:
            self._marked_pass = MarkedPass(model_pass)
            return BoundCall(self._marked_pass.run, restore=model_pass.restore)
        return BoundCall(model_pass.run, (), lambda: model_pass.is_stateful, model_pass.restore)

    def compare_result(
        self, variant: str, threads: int, tolerance: tuple[float, float] | None
    ) -> dict[str, str]:
        """Compare the first result of `variant` with that of the unmodified model."""
        if error := self._build_errors.get((variant, threads)):
            return {"build_error": format_exception(error)}
        reference = self._prepare_pass(REFERENCE_VARIANT, threads)
        expected = self._first_results[REFERENCE_VARIANT, threads]
        if not is_comparable(expected):
            return {"unchecked_reason": "the model returns no tensor or number"}
        rule = Rule(InputScale(max_extent=_count_summed_terms(reference)), tolerance)
        failure = rule.describe_difference(
            self._first_results[variant, threads], expected, "result"
        )
        if failure:
            reference.restore()
            if rule.describe_difference(freeze(reference.run()), expected, "result"):
                return {"unchecked_reason": "the model gives another result in each call"}
        return {"failure": failure}

    def describe_pass(self, threads: int) -> dict[str, Any]:
        self._remove_markers()
        return describe_pass(self._prepare_pass(REFERENCE_VARIANT, threads))

    def _prepare_pass(self, variant: str, threads: int) -> ModelPass:
        """Set PyTorch's modes for `variant`, and return its pass, which has run on `threads`."""
        _set_thread_count(threads)
        if variant not in self._passes:
            call = load_call(self._path)
            torch.set_grad_enabled(call.has_grad)
            self._passes[variant] = ModelPass(call._replace(function=BUILDERS[variant](call)))
        model_pass = self._passes[variant]
        if (variant, threads) not in self._first_results:
            self._first_results[variant, threads] = freeze(model_pass.run_first())
        return model_pass

    def _remove_markers(self) -> None:
        if self._marked_pass:
            self._marked_pass.remove_markers()
            self._marked_pass = None


@functools.cache
def get_session(path: str) -> ModelSession:
    return ModelSession(path)


def _count_summed_terms(model_pass: ModelPass) -> int:
    """Return the terms that the layers sum on a path from the input to an output element."""
    weights = [weight for weight in model_pass.call.weights if weight.ndim > 1 and weight.numel()]
    return int(sum(weight.numel() // len(weight) for weight in weights))


def _set_thread_count(thread_count: int) -> None:
    """Do what torch.set_num_threads does, but start no pool of spinning threads for QNNPACK."""
    torch.get_num_threads()  # its first call overwrites OpenMP's setting
    library = ctypes.CDLL("libtorch_cpu.so")
    library.omp_set_num_threads(thread_count)
    with contextlib.suppress(AttributeError):  # only x86 builds have MKL
        library.MKL_Set_Num_Threads_Local(thread_count)
