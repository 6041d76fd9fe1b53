"""Provides this process's standard input as a file, which every run of a program can read."""

import contextlib
import ctypes
import fcntl
import io
import os
import select
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from layerprof.base.errors import InputError

STDIN_FD = 0
PIPE_ADVICE = "add `--stdin -` to pass it to every run, or redirect it from /dev/null"


@contextlib.contextmanager
def open_redirected_input(reads_to_end: bool) -> Iterator[Path | None]:
    """Yield a file with the content of the standard input, or None if none is redirected.

    Unless `reads_to_end` is set, this neither waits for input nor consumes any, because it may be
    inherited from a shell that is reading its own script there.
    """
    try:
        status = os.fstat(STDIN_FD)
    except OSError:
        status = Path(os.devnull).stat()
    path, is_file = Path(os.path.realpath("/dev/stdin")), stat.S_ISREG(status.st_mode)
    offset = os.lseek(STDIN_FD, 0, os.SEEK_CUR) if is_file else 0
    if is_file and status.st_nlink and not offset and os.access(path, os.R_OK):
        yield path
    elif is_file or reads_to_end or (stat.S_ISFIFO(status.st_mode) and _is_pipe_complete()):
        with tempfile.NamedTemporaryFile(prefix="layerprof-stdin-") as copy:
            with (
                os.fdopen(os.dup(STDIN_FD), "rb")
                if is_file or reads_to_end
                else _open_tee() as source
            ):
                shutil.copyfileobj(source, copy)
            if is_file:
                os.lseek(STDIN_FD, offset, os.SEEK_SET)
            copy.flush()
            yield Path(copy.name)
    else:
        yield None


def _is_pipe_complete() -> bool:
    """Return whether the pipe holds input and its writer has exited. Raises InputError."""
    poller = select.poll()
    poller.register(STDIN_FD, select.POLLIN)
    events = dict(poller.poll(0)).get(STDIN_FD, 0)
    if events == select.POLLIN:
        raise InputError(f"the standard input is a pipe that is still being written; {PIPE_ADVICE}")
    if not events:
        message = (
            f"The standard input is an open pipe, which the program will not get; {PIPE_ADVICE}."
        )
        print(message, file=sys.stderr)
    return bool(events & select.POLLIN)


def _open_tee() -> io.BufferedReader:
    """Return a duplicate of the content of the pipe, which keeps that content."""
    read_fd, write_fd = os.pipe()
    size = fcntl.fcntl(STDIN_FD, fcntl.F_GETPIPE_SZ)
    fcntl.fcntl(write_fd, fcntl.F_SETPIPE_SZ, size)
    libc = ctypes.CDLL(None, use_errno=True)
    byte_count = libc.tee(STDIN_FD, write_fd, ctypes.c_size_t(size), 0)
    os.close(write_fd)
    if byte_count < 0:
        raise OSError(ctypes.get_errno(), "the standard input cannot be copied")
    return os.fdopen(read_fd, "rb")
