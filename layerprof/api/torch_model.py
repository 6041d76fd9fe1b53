"""Turns the arguments `model` and `example` of `layerprof.run` into config keys."""

from collections.abc import Mapping
from typing import Any

from layerprof.base.errors import InputError
from layerprof.config.schema import to_list
from layerprof.plan.notebook_kernels import KERNELS
from layerprof.store.model_variants import MODEL_VARIANTS, REFERENCE_VARIANT, TUNED

ALL_FUNCTIONS = ["activate", "calc_grads", "fix_weights"]
# These select layers or concern C++ kernels, so they apply only to layers that are timed alone.
ISOLATED_LAYER_KEYS = ("layer", "kernels", "isa", "compiler", "flags", "params")


def capture_torch_model(keys: dict[str, Any], file_keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return `keys` with the PyTorch `model` as `module`, and with defaults that suit it."""
    model, example = keys.pop("model", None), keys.pop("example", None)
    if example is None or not hasattr(model, "named_modules"):
        raise InputError("a PyTorch module as `model` and its input as `example` go together")
    from layerprof.plan.torch_model import capture, whole_model  # these import PyTorch

    configured = {**file_keys, **keys}
    impls = to_list(configured.get("impl", "all"))
    isolating_key = _find_isolating_key(configured, impls)
    defaults = {
        "function": ALL_FUNCTIONS if model.training or isolating_key else ["activate"],
        "counters": "auto" if configured.get("events") else "time",
    } | ({} if file_keys else {"name": type(model).__name__})
    keys = {key: value for key, value in defaults.items() if key not in configured} | keys
    has_grad = to_list({**file_keys, **keys}["function"]) != ["activate"]
    if "all" not in impls:  # the others are compared with the reference, so it comes first
        keys["impl"] = [REFERENCE_VARIANT, *(name for name in impls if name != REFERENCE_VARIANT)]
    if not isolating_key:
        if impls == ["all"]:
            keys["impl"] = whole_model.list_default_variants(model, has_grad)
        return keys | {"module": whole_model.package_model(model, example, has_grad)}
    for name in impls:
        if name in MODEL_VARIANTS and name not in (REFERENCE_VARIANT, TUNED):
            raise InputError(
                f"impl = {name!r} is a variant of the whole model, but {isolating_key} "
                "makes this a sweep of layers alone; run the two separately"
            )
    return keys | {"module": capture.capture_model(model, example, has_grad)}


def _find_isolating_key(configured: Mapping[str, Any], impls: list[Any]) -> str | None:
    """Return the key that asks for layers alone, or None if the whole model is to be run."""
    if key := next((key for key in ISOLATED_LAYER_KEYS if key in configured), None):
        return key
    functions = to_list(configured.get("function", "activate"))
    if functions != ["activate"] and not all(name in functions for name in ALL_FUNCTIONS):
        return "function"
    has_cells = impls == ["all"] and KERNELS.defined
    names_kernel = any(name not in ("all", *MODEL_VARIANTS) for name in impls)
    return "impl" if has_cells or names_kernel else None
