"""The user's call in a worker that checks it. executors/python_call.py sends the requests."""

import contextlib
import importlib
import os
import sys
import threading
import time
from collections.abc import Mapping
from typing import Any

from layerprof.worker.python.agreement import InputScale, Reference, Rule
from layerprof.worker.python.bound import BoundCall
from layerprof.worker.python.completion import Completer, UnfinishedWork
from layerprof.worker.python.other_input import derive_call
from layerprof.worker.python.outputs import Outputs, compare_outputs
from layerprof.worker.python.user_call import Request, UserCall, holds_compiled_code

Reply = Mapping[str, object]

# Threads are watched for this long after a call, and may use a fraction of it to shut down.
BACKGROUND_WINDOW_SECONDS, MAX_BACKGROUND_WINDOW_SECONDS = 0.02, 1
MAX_BACKGROUND_CPU_SECONDS = 0.002


class Inspector:
    """Makes the checked calls, and keeps the outputs of the first two."""

    def __init__(self, request: Request) -> None:
        self._rebuilds_call = request["rebuilds_call"]
        self._user_call, self._completer = UserCall(request), Completer()
        self._user_call.restore_all()
        self._has_iterator = self._user_call.has_finite_iterator()
        self._rule = Rule(InputScale.from_call(self._user_call.call), request["tolerance"])
        self._result: object = None
        self._outputs: list[Outputs] = []
        self._unfinished_work = ""
        self._opened_for_writing: list[str] = []
        sys.addaudithook(self._record_opened_file)

    def bind(self) -> BoundCall:
        return BoundCall(self._call, has_changed=self._record_outputs, restore=self._restore)

    # Requests. Each method takes the request's `parameters`.

    def describe_first_call(self) -> Reply:
        files = [path for path in self._opened_for_writing if os.path.isfile(path)]  # noqa: PTH113
        return {
            "awaits_result": self._completer.has_waited,
            "has_iterator": self._has_iterator,
            "holds_compiled_code": holds_compiled_code(self._user_call.setup_arguments),
            "unfinished_work": self._unfinished_work,
            "written_file": ascii(os.path.basename(files[-1])) if files else "",  # noqa: PTH119
        }

    def is_repeated(self) -> bool:
        """Return whether the first two calls agree."""
        return not compare_outputs(self._outputs[1], self._outputs[0], self._rule)

    def is_repeated_after_rebuild(self) -> bool:
        with contextlib.suppress(Exception):  # its setup may not be repeatable
            outputs = self._run(self._user_call.rebuild())
            return not compare_outputs(outputs, self._outputs[0], self._rule)
        return False

    def follows_input(self) -> bool:
        """Return whether other input changes the outputs."""
        follows = False
        with contextlib.suppress(Exception):  # the other input may be invalid
            outputs = self._run(derive_call(self._user_call, 1))
            follows = bool(compare_outputs(outputs, self._outputs[0], self._rule))
        self._user_call.restore_all()
        return follows

    def time_call_pair(self, change: str, trial: int) -> Reply:
        """Time a call after a `change`, and an equally prepared call that repeats earlier work."""
        user_call = self._user_call
        if change == "set_up":
            unused = user_call.rebuild()  # it has the same effect on the caches and the heap
            later = self._time(user_call)
            del unused
            return {"first": self._time(user_call.rebuild()), "later": later}
        seconds = [0.0] * 3
        with contextlib.suppress(Exception):  # the other input may be invalid
            derived = derive_call(user_call, trial + 2)
            seconds = [self._time(call) for call in (user_call, derived, derived)]
        user_call.restore_all()
        return {"first": seconds[1], "later": seconds[2]}

    def compare_with_reference(self, reference: Request | None) -> Reply:
        """Return a `failure` or a reason for being `not_compared`, or neither if the check passes.

        `reference` is None if this call is the reference.
        """
        if self._outputs[0].values and not self._outputs[0].is_comparable:
            return {"not_compared": "it holds no numbers, strings, arrays or tensors"}
        if (reference is None or self._rebuilds_call) and not self.is_repeated():
            return {"not_compared": "it differs from call to call"}
        if reference is None:
            return {} if self._outputs[0].values else {"not_compared": "it is None"}
        self._user_call.restore_all()
        arguments = None if self._rebuilds_call else self._user_call.setup_arguments
        return self._compare_with(UserCall(reference, setup_arguments=arguments), reference["name"])

    # Checked calls.

    def _call(self) -> None:
        self._result = None
        try:
            self._result = self._completer.complete(self._user_call.call())
        except UnfinishedWork as error:
            self._unfinished_work = str(error)

    def _record_outputs(self) -> bool:
        """Keep the outputs of the latest call, and return whether it changed its data."""
        if not self._outputs and _has_background_work():
            self._unfinished_work = (
                "a thread keeps working after the call returns; wait for it, or return its future"
            )
        self._outputs.append(Outputs.from_call(self._result, self._user_call.snapshot))
        return bool(self._user_call.snapshot.find_changed())

    def _restore(self) -> None:
        if not self._rebuilds_call:
            self._user_call.restore()
        elif self._outputs:
            self._user_call = self._user_call.rebuild()

    def _record_opened_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not self._outputs and isinstance(arguments[0], str | os.PathLike):
            path, flags = os.fsdecode(arguments[0]), arguments[2]
            if flags & (os.O_WRONLY | os.O_RDWR) and "__pycache__" not in path:
                self._opened_for_writing.append(path)

    # Further calls.

    def _run(self, user_call: UserCall) -> Outputs:
        result = self._completer.complete(user_call.call())
        _send_heartbeat()
        return Outputs.from_call(result, user_call.snapshot)

    def _time(self, user_call: UserCall) -> float:
        user_call.restore_all()
        start = time.perf_counter()
        self._completer.complete(user_call.call())
        seconds = time.perf_counter() - start
        _send_heartbeat()
        return seconds

    def _compare_with(self, reference: UserCall, name: str) -> Reply:
        reference.restore_all()
        expected = self._run(reference)
        if not expected.is_comparable:
            return {"not_compared": f"{name} has no result to compare it with"}
        if not any(compare_outputs(actual, expected, self._rule) for actual in self._outputs):
            return {}

        needs_rebuild = False

        def rerun_reference() -> Outputs:
            return self._run(reference.rebuild() if needs_rebuild else reference)

        def is_reference_repeated() -> bool:
            reference.restore_all()
            with contextlib.suppress(Exception):
                return not compare_outputs(rerun_reference(), expected, self._rule)
            return False

        if not is_reference_repeated():
            needs_rebuild = True
            if not is_reference_repeated():
                return {"not_compared": f"the result of {name} differs from call to call"}

        def make_reference(output: str) -> Reference:
            data = list(reference.snapshot.private_data.values())
            return Reference(lambda: rerun_reference().values[output], reference.restore_all, data)

        for prefix, actual in zip(("", "on a second call, "), self._outputs, strict=False):
            if failure := compare_outputs(actual, expected, self._rule, make_reference):
                return {"failure": prefix + failure}
        return {}


def _send_heartbeat() -> None:
    importlib.import_module("layerprof._worker").send_heartbeat()


def _has_background_work() -> bool:
    """Return whether other Python threads use the CPU now. Idle Python threads do not spin.

    On a busy machine, the window is extended while a thread waits for a CPU.
    """
    others = [t.native_id for t in threading.enumerate() if t is not threading.current_thread()]
    readings: dict[int, list[float]] = {thread_id: [] for thread_id in others if thread_id}
    start, has_expired = time.monotonic(), False
    while readings:
        for thread_id, values in readings.items():
            # This is the ID of the thread's CPU clock, which is invalid once the thread exits.
            with contextlib.suppress(OSError):
                values.append(time.clock_gettime(~thread_id << 3 | 6))
        cpu_seconds = sum(values[-1] - values[0] for values in readings.values() if values)
        if cpu_seconds > MAX_BACKGROUND_CPU_SECONDS:
            return True
        if has_expired:
            break
        time.sleep(0.001)
        is_runnable = any(map(_is_runnable, readings))
        window = MAX_BACKGROUND_WINDOW_SECONDS if is_runnable else BACKGROUND_WINDOW_SECONDS
        has_expired = time.monotonic() > start + window
    return False


def _is_runnable(thread_id: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/self/task/{thread_id}/stat", "rb") as file:  # noqa: PTH123
        return file.read().rpartition(b")")[2].startswith(b" R")
    return False
