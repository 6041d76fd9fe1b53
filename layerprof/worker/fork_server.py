"""The client of a process that forks Python workers. worker/python/__main__.py is the server."""

import contextlib
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from layerprof.base import native
from layerprof.worker.process import OUTPUT_TAIL_BYTES, WorkerError, WorkerTimeout, start_process

IMPORT_TIMEOUT = 300  # seconds


class ForkedProcess:
    """A child of the fork server, which reports its exit status over `channel`."""

    def __init__(self, pid: int, channel: socket.socket) -> None:
        self.pid, self._channel = pid, channel
        self.returncode: int | None = None

    def wait(self) -> int:
        if self.returncode is None:
            # The channel is closed if the server has exited, which also kills its child.
            self.returncode = int(self._channel.recv(32) or -signal.SIGKILL)
        return self.returncode


class ForkServer:
    """Imports `modules` once, so that each worker forked from it starts quickly."""

    def __init__(
        self,
        modules: Sequence[str],
        environment: Mapping[str, str],
        directory: Path,
        cpus: Collection[int],
    ) -> None:
        server_environment = {
            **environment,
            "LAYERPROF_CPUS": " ".join(map(str, cpus or os.sched_getaffinity(0))),
            "LAYERPROF_INSTALLED": str(native.get_directory().parent),
        }
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._channel, server_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel.settimeout(IMPORT_TIMEOUT)
        with server_socket:
            server_fd = server_socket.fileno()
            self._process = start_process(
                [sys.executable, "-P", "-m", "layerprof.worker.python", str(server_fd), *modules],
                (server_fd,),
                self._output.fileno(),
                server_environment,
                directory,
                cpus,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def fork_worker(self, request_fd: int, reply_fd: int, output_fd: int) -> ForkedProcess:
        """Fork a worker. The previous one must have been waited for. Raises WorkerError."""
        try:
            socket.send_fds(self._channel, [b"."], [request_fd, reply_fd, output_fd])
            return ForkedProcess(int(self._channel.recv(32)), self._channel)
        except TimeoutError:
            self.close()
            raise WorkerTimeout(
                f"Python did not finish importing modules within {IMPORT_TIMEOUT} s"
            ) from None
        except (OSError, ValueError):
            self._output.seek(0)
            tail = self._output.read()[-OUTPUT_TAIL_BYTES:].decode(errors="replace")
            self.close()
            message = f"Python exited while importing modules. {' '.join(tail.split())}"
            raise WorkerError(message.strip()) from None

    def close(self) -> None:
        if self.is_alive:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._channel.close()
        self._output.close()
