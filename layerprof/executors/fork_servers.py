"""The fork servers of a run, and the pickle files that their workers read."""

import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from layerprof.base.machine import read_available_memory
from layerprof.config.pickled import Pickled
from layerprof.executors.launch import Launch
from layerprof.worker.fork_server import ForkServer
from layerprof.worker.process import Worker

MEMORY_PER_SERVER = 2**30  # bytes; a server that has imported PyTorch uses about a quarter of this


class ForkServerCache:
    """Keeps a server for each environment, since libraries read their thread count on import."""

    def __init__(self, working_directory: Path) -> None:
        self._working_directory = working_directory
        self._servers: dict[str, ForkServer] = {}  # least recently used first
        self._pickle_directory: tempfile.TemporaryDirectory[str] | None = None
        self._pickles: dict[Path, Pickled] = {}

    def start_worker(self, modules: Sequence[str], launch: Launch) -> Worker:
        """Fork a worker that has imported `modules`. No other Python worker may be running."""
        key = ascii((modules, launch))
        server = self._servers.pop(key, None)
        if not (server and server.is_alive):
            if len(self._servers) >= self._max_server_count:
                self._servers.pop(next(iter(self._servers))).close()
            server = ForkServer(modules, launch.environment, self._working_directory, launch.cpus)
        self._servers[key] = server
        self._write_pickles()  # while a new server imports its modules
        return Worker(fork=server.fork_worker)

    def add_pickle(self, pickled: Pickled) -> str:
        """Return the path of a file that will hold `pickled` for the workers that start later.

        Each out-of-band buffer is in a file of that path, followed by a period and its index.
        """
        if not self._pickle_directory:
            self._pickle_directory = tempfile.TemporaryDirectory(prefix="layerprof-")
        path = Path(self._pickle_directory.name, pickled.digest)
        self._pickles[path] = pickled
        return str(path)

    def _write_pickles(self) -> None:
        while self._pickles:
            path, pickled = self._pickles.popitem()
            if not path.exists():
                for index, buffer in enumerate(pickled.buffers):
                    path.with_suffix(f".{index}").write_bytes(buffer)
                path.write_bytes(pickled.data)

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()
        if self._pickle_directory:
            self._pickle_directory.cleanup()

    @cached_property
    def _max_server_count(self) -> int:
        return max(2, read_available_memory() // MEMORY_PER_SERVER)
