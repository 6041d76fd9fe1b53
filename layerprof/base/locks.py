"""Inter-process locks. The kernel releases them when their process exits, even if it is killed."""

import contextlib
import errno
import fcntl
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from layerprof.base.machine import get_allowed_cpus

# The errors that flock returns on Lustre and on some NFS mounts.
FLOCK_UNSUPPORTED_ERRORS = (errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOLCK)
POLL_INTERVAL_SECONDS = 0.05


@contextlib.contextmanager
def lock_cpus() -> Iterator[None]:
    """Lock every allowed CPU, waiting for the runs of any user that hold one of them."""
    group = os.environ.get("LAYERPROF_LOCK_GROUP", "")
    with contextlib.ExitStack() as locks:
        for cpu in sorted(get_allowed_cpus()):
            locks.enter_context(_lock_name(f"{group}-cpu{cpu}", "this machine"))
        yield


@contextlib.contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Lock a results directory against other runs, on any host."""
    with (
        (directory / ".lock").open("a") as file,
        lock_file(file, directory) as has_flock,
        contextlib.nullcontext() if has_flock else _lock_across_hosts(directory / ".lock-owner"),
    ):
        yield


@contextlib.contextmanager
def lock_working_directory(directory: Path) -> Iterator[None]:
    """Wait until no other run on this host executes a program in `directory`."""
    group, status = os.environ.get("LAYERPROF_LOCK_GROUP", ""), directory.stat()
    with _lock_name(f"{group}-directory{status.st_dev}:{status.st_ino}", directory):
        yield


@contextlib.contextmanager
def lock_file(file: IO[Any], resource: object = None) -> Iterator[bool]:
    """Lock the open `file` exclusively, and yield whether its file system supports flock.

    Without flock, the lock excludes only processes on this host. If `resource` is given and
    the lock is contended, a message that names it is printed.
    """
    with contextlib.ExitStack() as locks:
        has_flock = True
        try:
            _wait_for_lock(lambda: fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB), resource)
        except OSError as error:
            if error.errno not in FLOCK_UNSUPPORTED_ERRORS:
                raise
            status = os.fstat(file.fileno())
            locks.enter_context(_lock_name(f"-file{status.st_dev}:{status.st_ino}", resource))
            has_flock = False
        yield has_flock


@contextlib.contextmanager
def _lock_across_hosts(link: Path) -> Iterator[None]:
    """Create `link`, which names this host, with an operation that is atomic without flock.

    The caller holds the host-local lock, so a link that names this host is from a killed run.
    """
    network_namespace = Path("/proc/self/ns/net").stat().st_ino  # the scope of that lock
    host = Path(f"{socket.gethostname()}#{network_namespace}")

    def create_link() -> None:
        try:
            link.symlink_to(host)
        except FileExistsError:
            with contextlib.suppress(FileNotFoundError):
                if link.readlink() == host:
                    return
            raise BlockingIOError(errno.EWOULDBLOCK, "locked by another host") from None

    resource = f"{link.parent} from another host (if that run was killed, delete {link})"
    _wait_for_lock(create_link, resource)
    try:
        yield
    finally:
        link.unlink(missing_ok=True)


@contextlib.contextmanager
def _lock_name(name: str, resource: object) -> Iterator[None]:
    """Bind `name` in the abstract socket namespace, which needs no world-writable file."""
    with socket.socket(socket.AF_UNIX) as lock_socket:
        _wait_for_lock(lambda: lock_socket.bind(f"\0layerprof{name}"), resource)
        yield


def _wait_for_lock(try_acquire: Callable[[], None], resource: object) -> None:
    while True:
        try:
            return try_acquire()
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EWOULDBLOCK):
                raise
        if resource:
            print(f"Another layerprof run is using {resource}. Waiting for it.", file=sys.stderr)
            resource = None
        time.sleep(POLL_INTERVAL_SECONDS)
