"""The functions that harness/python/module.cpp calls. Requests are JSON strings."""

import importlib
import json
from collections.abc import Mapping
from types import TracebackType
from typing import Any

from layerprof.worker.python.bound import BoundCall
from layerprof.worker.python.exceptions import format_exception
from layerprof.worker.python.reachable import is_library_file
from layerprof.worker.python.user_call import bind_timed_call

# The last one runs the trials of the checked call: an Inspector or a ModelSession.
_inspectors: list[object] = []


def bind_call(request_json: str) -> BoundCall:
    """Bind the user's function, a captured PyTorch layer or a whole model to its arguments."""
    request = json.loads(request_json)
    if "layer_function" in request:
        from layerprof.worker.python.torch_layer import bind_layer, load_call

        return bind_layer(load_call(request["pickle"]), request["layer_function"])
    if "model_pickle" in request:
        from layerprof.worker.python.model.session import get_session

        _inspectors[:] = [session := get_session(request["model_pickle"])]
        return session.bind(request)
    if not request["is_checked"]:
        return bind_timed_call(request)
    from layerprof.worker.python.inspection import Inspector

    _inspectors.append(inspector := Inspector(request))
    return inspector.bind()


def inspect_call(request_json: str) -> str:
    """Call a method of the checked call's inspector, and return its `value` as JSON."""
    request = json.loads(request_json)
    method = getattr(_inspectors[-1], request["trial"])
    return json.dumps({"value": method(**request["parameters"])})


def bind_peer(request_json: str) -> object:
    """Return the call that runs a peer's layer function or training step."""
    request = json.loads(request_json)
    return _import_peer(request).bind(request)


def bind_part(request_json: str, layer: int, function: str) -> object:
    """Return a peer's `function` of layer number `layer`, bound for the result check."""
    request = json.loads(request_json)
    return _import_peer(request).bind_part(request, layer, function)


def _import_peer(request: Mapping[str, Any]) -> Any:
    return importlib.import_module(f"{__package__}.{request['peer']}_peer").PEER


def describe_exception(error: BaseException, trace: TracebackType | None) -> str:
    """Describe `error` in one line, with the innermost frame in the user's code if there is one."""
    import traceback

    frames = traceback.extract_tb(trace)
    user_frames = [frame for frame in frames if not is_library_file(frame.filename)]
    location = f" in {user_frames[-1].name}, line {user_frames[-1].lineno}" if user_frames else ""
    return f"the call raised {format_exception(error)}{location}"
