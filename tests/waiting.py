"""Polling, for tests of other processes."""

import time


def wait_until(condition, timeout=120):
    """Return the first true value of `condition()`. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} stayed false for {timeout} s"
        time.sleep(0.005)
    return value
