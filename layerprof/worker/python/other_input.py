"""Changes a call's input, to show whether the call computes its result or only recalls it."""

from typing import Any

from layerprof.worker.python.reachable import is_array, is_jax_array, is_tensor
from layerprof.worker.python.user_call import UserCall
from layerprof.worker.python.values import get_epsilon


def derive_call(user_call: UserCall, step_count: int) -> UserCall:
    """Return the same function with input that differs for each `step_count`.

    Mutable data is changed in place, so `user_call.restore_all` undoes that.
    Floating-point arrays are halved, and every third integer is overwritten with its successor.
    """
    user_call.restore_all()
    arguments = dict(user_call.setup_arguments)
    for step in range(step_count):
        for data in user_call.snapshot.private_data.values():
            _change_in_place(data, step)
        arguments = {name: _replace_immutable(value, step) for name, value in arguments.items()}
    derived = UserCall(user_call.request, user_call.function, arguments)
    derived.restore_all()
    return derived


def _change_in_place(data: Any, step: int) -> None:
    if is_array(data) or is_tensor(data):
        data = data.data if is_tensor(data) else data
        if get_epsilon(data):
            data /= 2
        elif data.ndim:
            source = data.clone() if is_tensor(data) else data
            _shift_items(data, source, step)
    elif isinstance(data, bytearray) or (isinstance(data, list) and _are_numbers(data)):
        _shift_items(data, data, step)


def _replace_immutable(value: Any, step: int) -> Any:
    if is_jax_array(value) and get_epsilon(value):
        return value / 2
    if type(value) is tuple and _are_numbers(value):
        items = list(value)
        _shift_items(items, items, step)
        return tuple(items)
    return value


def _are_numbers(items: Any) -> bool:
    return set(map(type, items)) <= {int, float}


def _shift_items(target: Any, source: Any, step: int) -> None:
    start = 2 * step % 3
    target[start:-1:3] = source[start + 1 :: 3]
