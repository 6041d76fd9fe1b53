"""Builds the plan of a command, in coordination with other runs on this machine."""

import contextlib
import logging
import os
from pathlib import Path

from layerprof.base import limits, text_files
from layerprof.base.locks import lock_cpus
from layerprof.base.log import log_duration
from layerprof.config.sweep import Sweep
from layerprof.config.trace import TraceOptions
from layerprof.plan.notebook_kernels import KERNELS
from layerprof.plan.plan import Plan, make_plan
from layerprof.toolchain.flags import parse_flags

logger = logging.getLogger(__name__)


def build_plan(
    config: Sweep,
    config_directory: Path,
    trace: TraceOptions | None = None,
    allow_unused_params: bool = False,
) -> Plan:
    """Validate `config.flags` and `config.kernels`, then compile the kernels and plan the points.

    Holds the CPU lock while compiling, so that the compiler does not disturb another run's timing.
    """
    for flags in config.flags:
        parse_flags(flags, config_directory)
    for file in config.kernels:
        path = (config_directory / file.expanduser()).resolve()
        if not os.path.isfile(path):  # noqa: PTH113 (never raises)
            text_files.read_bytes(path, text_files.KERNEL, limits.KERNEL_BYTES)  # raises the cause
    local = bool(trace) or not config.cluster
    compiles = config.kernels or config.flags != [""] or KERNELS.select_kernels(config)
    with (
        lock_cpus() if local and compiles else contextlib.nullcontext(),
        log_duration(logger, "stage PLAN"),
    ):
        return make_plan(
            config,
            config_directory,
            KERNELS,
            trace=trace,
            local=local,
            allow_unused_params=allow_unused_params,
        )
