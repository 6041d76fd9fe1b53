"""Ties a process's lifetime to its parent's. Workers import this module, so it imports little."""

import ctypes
import signal

PR_SET_PDEATHSIG = 1


def exit_with_parent() -> None:
    """Have the kernel kill this process when its parent exits."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
