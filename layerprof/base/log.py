"""Diagnostic logging, which `--verbose` enables.

Modules log to `logging.getLogger(__name__)` at DEBUG level, so a Python program gets the same
records by configuring the `layerprof` logger.
"""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator

from layerprof.base.units import format_seconds

RECORD_FORMAT = "%(asctime)s.%(msecs)03d %(name)s: %(message)s"


class _StderrHandler(logging.Handler):
    """Writes to the current `sys.stderr`, which the progress bar redirects while it is visible."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


@contextlib.contextmanager
def enable_verbose_logging() -> Iterator[None]:
    """Write layerprof's DEBUG records to stderr within the block. It may be nested."""
    logger = logging.getLogger("layerprof")
    with contextlib.ExitStack() as cleanup:
        if not any(isinstance(handler, _StderrHandler) for handler in logger.handlers):
            handler = _StderrHandler()
            handler.setFormatter(logging.Formatter(RECORD_FORMAT, "%H:%M:%S"))
            logger.addHandler(handler)
            cleanup.callback(logger.removeHandler, handler)
            cleanup.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.DEBUG)
        yield


@contextlib.contextmanager
def log_duration(logger: logging.Logger, message: str, *args: object) -> Iterator[None]:
    """Log `message % args` at DEBUG level when the block ends, with its duration and outcome."""
    start, outcome = time.monotonic(), "failed after"
    try:
        yield
        outcome = "took"
    finally:
        duration = format_seconds(time.monotonic() - start)
        logger.debug("%s %s %s", message % args if args else message, outcome, duration)
