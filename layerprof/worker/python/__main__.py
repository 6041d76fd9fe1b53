"""The fork server: imports libraries once, then starts one worker per request on a socket.

Importing PyTorch takes seconds, and every round needs a fresh process. Each worker is therefore a
fork of this process, which has the point's environment and has not run any call. Only one worker
runs at a time. worker/fork_server.py is the client.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import socket
import sys
from typing import NoReturn

from layerprof.base.parent_process import exit_with_parent
from layerprof.worker.python import host

SERVE_OPTION = "--serve"

# The Python package may be imported from a source checkout, which has no compiled modules.
sys.modules["layerprof"].__path__.append(os.environ["LAYERPROF_INSTALLED"])
_worker = importlib.import_module("layerprof._worker")
# A library that bundles its own libgomp then binds to this one, whose threads the worker counts.
ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)


def serve(request_fd: str, reply_fd: str) -> NoReturn:
    os._exit(_worker.serve(host, request_fd, reply_fd))


def can_fork() -> bool:
    """Whether this process is single-threaded after a fork, and so safe to fork.

    A child does not inherit its parent's other threads. OpenBLAS stops its threads before each
    fork, so they are counted after a trial fork.
    """
    if (child_pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child_pid, 0)
    return len(os.listdir("/proc/self/task")) == 1  # noqa: PTH208 (pathlib is slow to import)


def run_worker(request_fd: int, reply_fd: int, output_fd: int, skip_exec: bool) -> NoReturn:
    """Serve requests in a forked child: directly if `skip_exec`, or else in a new interpreter."""
    os.setpgid(0, 0)  # the parent also does this, since either may run first
    os.dup2(output_fd, 1)
    os.dup2(output_fd, 2)
    os.close(output_fd)
    if skip_exec:
        serve(str(request_fd), str(reply_fd))
    os.set_inheritable(request_fd, True)
    os.set_inheritable(reply_fd, True)
    # OpenMP has pinned this thread to one CPU, and exec would inherit that mask.
    os.sched_setaffinity(0, map(int, os.environ["LAYERPROF_CPUS"].split()))
    os.execv(sys.executable, [*sys.orig_argv[:4], SERVE_OPTION, str(request_fd), str(reply_fd)])


def start_workers(channel: socket.socket, modules: list[str]) -> None:
    """Import `modules`, then fork a worker for each set of pipes received on `channel`.

    Sends each worker's process ID, and later its exit status, which is negative for a signal.
    """
    exit_with_parent()
    for module in modules:
        with contextlib.suppress(Exception, SystemExit):  # the worker reports the error
            importlib.import_module(module)
    skip_exec = bool(modules) and can_fork()
    sys.stdout.flush()
    gc.freeze()  # otherwise a worker's first collection would copy every page
    child_pid = 0
    while pipes := socket.recv_fds(channel, 1, 3)[1]:
        if child_pid:
            os.waitpid(child_pid, 0)  # reaped only now, so that its ID could not be reused
        if (child_pid := os.fork()) == 0:
            channel.close()
            run_worker(pipes[0], pipes[1], pipes[2], skip_exec)
        with contextlib.suppress(OSError):
            os.setpgid(child_pid, child_pid)
        for pipe in pipes:
            os.close(pipe)
        channel.send(b"%d" % child_pid)
        exit_info = os.waitid(os.P_PID, child_pid, os.WEXITED | os.WNOWAIT)
        assert exit_info
        channel.send(
            b"%d" % (exit_info.si_status * (1 if exit_info.si_code == os.CLD_EXITED else -1))
        )


if __name__ == "__main__":
    if sys.argv[1] == SERVE_OPTION:
        serve(*sys.argv[2:])
    start_workers(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
    os._exit(0)
