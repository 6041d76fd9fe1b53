"""One worker process. harness/worker/protocol.hpp describes the protocol."""

import contextlib
import json
import logging
import os
import re
import selectors
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

from layerprof.base import native
from layerprof.base.errors import LayerprofError
from layerprof.base.log import log_duration
from layerprof.base.machine import get_used_memory, read_free_memory
from layerprof.base.processes import (
    get_proportional_memory,
    list_process_tree,
    read_resident_memory,
)
from layerprof.base.units import format_bytes
from layerprof.store.notes import Note, Reason

logger = logging.getLogger(__name__)

Reply = dict[str, Any]  # decoded JSON; worker/replies.py has the typed forms

POLL_INTERVAL = 0.1  # seconds between checks of a busy worker's memory
MAX_MEMORY_FRACTION = 0.75  # of the free memory plus the memory that the worker uses
STACK_OVERFLOW_SIGNAL = signal.SIGSTKFLT  # raised by harness/observer/stack_guard.cpp
OUTPUT_TAIL_BYTES = 400  # of a worker's output, kept for error messages
# Variables with these prefixes would override the config's team size, binding or wait policy.
OPENMP_PREFIXES = ("OMP_", "GOMP_", "KMP_")


class WorkerError(LayerprofError):
    """A request to a worker failed."""

    reason = Reason.CRASHED

    def to_failure_note(self, context: str = "") -> Note:
        """Return the note that fails the point. `context` says when the error occurred."""
        return self.reason.make_note(detail=f"{context}, {self}" if context else self)

    def to_gap_note(self, context: str = "") -> Note:
        """Return the note for a correct point that loses only this request's columns."""
        return Reason.PASS_FAILED.make_note(detail=f"{context}, {self}" if context else self)


class RequestError(WorkerError):
    """The worker caught an exception, and sent its message in `reply`."""

    def __init__(self, message: str, reply: Reply | None = None) -> None:
        super().__init__(message)
        self.reply = reply or {}


class UnsupportedConstruct(RequestError):
    """The code may be correct, but uses a construct that the instrumentation does not support."""

    def to_gap_note(self, context: str = "") -> Note:
        return Reason.NOT_FOLLOWED.make_note(construct=self)


class PythonCallError(RequestError):
    """A Python call raised an exception."""

    reason = Reason.RAISED


class WorkerTimeout(WorkerError):
    reason = Reason.TIMEOUT


class StackOverflow(WorkerError):
    reason = Reason.STACK_OVERFLOW


class OutOfMemory(WorkerError):
    reason = Reason.OUT_OF_MEMORY


def raise_on_error(reply: Reply, error_type: type[RequestError] = RequestError) -> None:
    """Raise UnsupportedConstruct or `error_type` if `reply` reports an error."""
    if "error" in reply:
        raise (UnsupportedConstruct if reply.get("unsupported") else error_type)(
            reply["error"], reply
        )


def format_output_tail(output: str) -> str:
    """Return the end of an error message that quotes `output`, or "" if there is none."""
    text = " ".join(output.split())
    return f", after printing: {''.join(filter(str.isprintable, text))}" if text else ""


class Process(Protocol):
    """The part of subprocess.Popen that a Worker uses."""

    pid: int
    returncode: int | None

    def wait(self) -> int: ...


def start_process(
    arguments: Sequence[str | Path],
    inherited_fds: Sequence[int],
    output_fd: int,
    environment: Mapping[str, str],
    directory: Path | None,
    cpus: Collection[int],
) -> subprocess.Popen[bytes]:
    """Start a process in a new process group, confined to `cpus` unless that is empty.

    The process inherits this one's environment without the OpenMP variables, plus `environment`.
    """
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(OPENMP_PREFIXES)}
    with contextlib.ExitStack() as cleanup:
        if cpus:  # the process inherits this thread's affinity mask
            cleanup.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, cpus)
        process = subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=output_fd,
            stderr=output_fd,
            pass_fds=inherited_fds,
            env={**inherited, **environment},
            cwd=directory,
            process_group=0,  # so that the processes that a kernel starts can be killed with it
        )
    logger.debug("started process %d: %s", process.pid, shlex.join(map(str, arguments)))
    return process


class Worker:
    """A process that answers requests over pipes. Use it as a context manager."""

    def __init__(
        self,
        program: str = "layerprof-worker",
        *,
        wrapper_command: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        directory: Path | None = None,
        cpus: Collection[int] = (),
        fork: Callable[[int, int, int], Process] | None = None,
    ) -> None:
        """Start `program`, one of layerprof's executables, under `wrapper_command`.

        If `fork` is given, it is called instead with the request, reply and output descriptors,
        and starts a Python worker.
        """

        def execute(request_fd: int, reply_fd: int, output_fd: int) -> Process:
            fds = (request_fd, reply_fd)
            arguments = [*wrapper_command, str(native.get_directory() / program), *map(str, fds)]
            return start_process(arguments, fds, output_fd, environment or {}, directory, cpus)

        self._start_time = time.monotonic()
        with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as cleanup:

            def open_pipe(parent_writes: bool) -> tuple[int, int]:
                parent_fd, child_fd = reversed(os.pipe()) if parent_writes else os.pipe()
                on_failure.callback(os.close, parent_fd)
                cleanup.callback(os.close, child_fd)
                return parent_fd, child_fd

            self._request_fd, child_request_fd = open_pipe(parent_writes=True)
            self._reply_fd, child_reply_fd = open_pipe(parent_writes=False)
            output_fd, child_output_fd = open_pipe(parent_writes=False)
            self._process = (fork or execute)(child_request_fd, child_reply_fd, child_output_fd)
            on_failure.pop_all()
        self._output = os.fdopen(output_fd, "rb")
        self._error_type = PythonCallError if fork else RequestError
        self._output_tail = b""
        self._selector = selectors.PollSelector()
        self._selector.register(self._reply_fd, selectors.EVENT_READ)
        self._selector.register(self._output, selectors.EVENT_READ)

    def send_request(
        self, operation: str, arguments: Mapping[str, Any] | None = None, timeout: float = 60
    ) -> Reply:
        """Send one request and return its reply. Raises WorkerError."""
        line = json.dumps({"op": operation, **(arguments or {})}, ensure_ascii=False) + "\n"
        self._output_tail = b""
        with log_duration(logger, "worker %d: request %r", self._process.pid, operation):
            with contextlib.suppress(BrokenPipeError):  # _receive_reply reports how it exited
                os.write(self._request_fd, line.encode(errors="replace"))
            encoded_reply = self._receive_reply(timeout)
            try:
                reply: Reply = json.loads(encoded_reply)
            except ValueError:
                raise WorkerError(
                    f"the reply to {operation!r} is not valid JSON, so the code wrote to a file "
                    f"descriptor that it did not open: {bytes(encoded_reply.strip()[:80])!r}"
                ) from None
            raise_on_error(reply, self._error_type)
        return reply

    def load_library(self, library: str | Path, timeout: float = 60) -> None:
        self.send_request("load", {"path": list(os.fsencode(library))}, timeout)

    def _receive_reply(self, timeout: float) -> bytearray:
        """Read one line. Each byte received shows that a call has ended, and resets `timeout`."""
        last_poll = time.monotonic()
        deadline = last_poll + timeout
        received = bytearray()
        while not received.endswith(b"\n"):
            if (remaining := deadline - time.monotonic()) <= 0:
                self.kill()
                raise WorkerTimeout(
                    f"the process did not finish within {timeout:.3g} s{self._format_output()}"
                )
            if time.monotonic() > last_poll + POLL_INTERVAL:
                self._enforce_memory_limit()
                last_poll = time.monotonic()
            for ready, _ in self._selector.select(min(remaining, POLL_INTERVAL)):
                chunk = os.read(ready.fd, 1 << 20)
                if ready.fd == self._reply_fd:
                    if not chunk:
                        raise self._build_exit_error()
                    received += chunk
                    deadline = time.monotonic() + timeout
                elif chunk:
                    self._append_output(chunk)
                else:
                    self._selector.unregister(self._output)
        return received

    def _enforce_memory_limit(self) -> None:
        pids = list_process_tree(self._process.pid)
        limit = read_free_memory() * MAX_MEMORY_FRACTION / (1 - MAX_MEMORY_FRACTION)
        # Resident sets count a shared page in each process, so they are only a quick upper bound.
        if get_used_memory() <= limit or sum(map(read_resident_memory, pids)) <= limit:
            return
        if (used_bytes := sum(map(get_proportional_memory, pids))) > limit:
            self.kill()
            raise OutOfMemory(
                f"the process was killed at {format_bytes(used_bytes)} of memory; the limit is "
                f"{MAX_MEMORY_FRACTION:.0%} of what is free"
            )

    def _build_exit_error(self) -> WorkerError:
        self.kill()
        status = self._process.wait()
        os.set_blocking(self._output.fileno(), False)
        self._append_output(self._output.read() or b"")
        if status >= 0:
            return WorkerError(f"the process exited with status {status}{self._format_output()}")
        if -status == STACK_OVERFLOW_SIGNAL:
            ignored = [name for name in os.environ if re.fullmatch("[GK]?O?MP_STACKSIZE", name)]
            hint = f", not {ignored[0]}," if ignored else ""
            return StackOverflow(f"a thread overflowed its stack; stack_size{hint} sets the size")
        cause = f"{signal.Signals(-status).name} ({signal.strsignal(-status)})"
        return WorkerError(f"the process was terminated by {cause}{self._format_output()}")

    def _append_output(self, chunk: bytes) -> None:
        self._output_tail = (self._output_tail + chunk)[-OUTPUT_TAIL_BYTES:]

    def _format_output(self) -> str:
        return format_output_tail(self._output_tail.decode(errors="replace"))

    def kill(self) -> None:
        """Kill the process and its descendants. Any thread may call this."""
        if self._process.returncode is not None:
            return
        pids = list_process_tree(self._process.pid)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pids[0], signal.SIGKILL)
        for pid in pids[1:]:  # some may have left the process group
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        for pid in pids:  # LLVM's OpenMP runtime removes this file only on a normal exit
            with contextlib.suppress(OSError):
                Path(f"/dev/shm/__KMP_REGISTERED_LIB_{pid}_{os.getuid()}").unlink()

    def shut_down(self, timeout: float) -> None:
        """End the requests, and wait for the process to exit with status 0. Raises WorkerError."""
        with open(os.devnull, "wb") as null_device:  # noqa: PTH123
            os.dup2(null_device.fileno(), self._request_fd)  # closes the pipe
        self._selector.unregister(self._reply_fd)
        deadline = time.monotonic() + timeout
        while self._selector.get_map():
            if not self._selector.select(deadline - time.monotonic()):
                self.kill()
                raise WorkerTimeout(f"the process did not exit within {timeout:.3g} s")
            if chunk := os.read(self._output.fileno(), 1 << 20):
                self._append_output(chunk)
            else:
                self._selector.unregister(self._output)
        if self._process.wait() != 0:
            raise self._build_exit_error()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._output.close()
        os.close(self._request_fd)
        os.close(self._reply_fd)
        lifetime = time.monotonic() - self._start_time
        logger.debug("worker %d ran for %.3f s", self._process.pid, lifetime)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
