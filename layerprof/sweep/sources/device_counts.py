"""Counts a GPU kernel's instructions, cycles and memory traffic with Nsight Compute (ncu)."""

import csv
import shutil
from collections.abc import Sequence
from typing import NamedTuple

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.cuda import CudaExecutor
from layerprof.store.columns import DEVICE_COUNTS
from layerprof.store.notes import Note, Reason
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import Source, Stage
from layerprof.worker.process import WorkerError

NCU = "ncu"
PERMISSION_ERROR_CODE = "ERR_NVGPUCTRPERM"
ERROR_PREFIX = "==ERROR== "


class Metrics(NamedTuple):
    """ncu's values for one kernel launch."""

    nanoseconds: float
    instructions: float
    cycles: float
    l1_misses: float
    l2_misses: float
    active_cycles: float
    occupancy_percent: float
    sectors: float
    ideal_sectors: float
    wavefronts: float
    ideal_wavefronts: float
    tensor_cycles: float


# In the order of the fields of Metrics. The sectors and wavefronts are derived from each access's
# addresses. The hardware's counter of bank conflicts also counts stalls that have other causes.
METRIC_NAMES = (
    "gpu__time_duration.sum",
    "smsp__inst_executed.sum",
    "gpc__cycles_elapsed.max",
    "l1tex__t_sectors_lookup_miss.sum",
    "lts__t_sectors_srcunit_tex_lookup_miss.sum",
    "sm__cycles_active.sum",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "memory_l2_theoretical_sectors_global",
    "memory_l2_theoretical_sectors_global_ideal",
    "memory_l1_wavefronts_shared",
    "memory_l1_wavefronts_shared_ideal",
    "sm__pipe_tensor_cycles_active.sum",
)
OPTIONS = (
    # By default ncu would lock the clocks and flush the caches, which the timed calls do not.
    *("--clock-control=none", "--cache-control=none"),
    "--profile-from-start=off",  # harness/workloads/cuda.hpp starts it after the first call
    *("--csv", "--page=raw", "--print-units=base", f"--metrics={','.join(METRIC_NAMES)}"),
)


class DeviceCounts(Source):
    """Profiles one call. ncu runs each of its kernels several times, for different counters."""

    stage = Stage.PROFILE  # only one process at a time can use the GPU's counters
    requires = Capability.DEVICE
    reads = ("peak_flops", "peak_bandwidth")
    fills = (*DEVICE_COUNTS, "device_source")

    _forbidden_note: Note | None = None

    def measure(self, executor: Executor, result: PointResult) -> None:
        assert isinstance(executor, CudaExecutor)
        launches = self._profile_call(executor)
        if isinstance(launches, Note):
            result.add_note(launches.for_columns(*DEVICE_COUNTS, label="GPU counts"))
        else:
            record_counts(result, launches)

    def _profile_call(self, executor: CudaExecutor) -> list[Metrics] | Note:
        if self.config.counters in ("time", "simulated"):
            return Reason.NO_COUNTER.make_note(detail=f'counters = "{self.config.counters}"')
        if not (program := shutil.which(NCU)):
            return Reason.NO_CUDA_TOOL.make_note(tool=f"Nsight Compute's {NCU}")
        if self._forbidden_note:
            return self._forbidden_note
        log_file = self.scratch_directory / f"ncu-{executor.point.number}.csv"
        log_file.touch()
        failure = None
        try:
            executor.run_under_tool([program, *OPTIONS, f"--log-file={log_file}"], call_count=2)
        except WorkerError as error:
            failure = error.to_gap_note(f"under {NCU}")
        launches = parse_log(log_file.read_text(errors="replace").splitlines(), failure)
        if isinstance(launches, Note) and launches.reason is Reason.DEVICE_COUNTERS_FORBIDDEN:
            self._forbidden_note = launches
        return launches


def parse_log(lines: list[str], failure: Note | None = None) -> list[Metrics] | Note:
    """Return each launch in ncu's log, or why it is incomplete. `failure` is that of ncu's run."""
    errors = [line.removeprefix(ERROR_PREFIX) for line in lines if line.startswith(ERROR_PREFIX)]
    if any(PERMISSION_ERROR_CODE in error for error in errors):
        return Reason.DEVICE_COUNTERS_FORBIDDEN.make_note()
    if errors:
        return Reason.PASS_FAILED.make_note(detail=f"{NCU} reported: {errors[0]}")
    if failure:
        return failure
    rows = csv.DictReader((line for line in lines if line.startswith('"')), restval="")
    launches = []
    for row in (row for row in rows if row.get("ID")):  # the row of units has no ID
        values = []
        for name in METRIC_NAMES:
            try:
                values.append(float(row[name].replace(",", "")))
            except (KeyError, ValueError):
                return Reason.PASS_FAILED.make_note(detail=f"{NCU} has no value of {name}")
        launches.append(Metrics(*values))
    return launches or Reason.PASS_FAILED.make_note(detail=f"{NCU} saw no kernel launch")


def record_counts(result: PointResult, launches: Sequence[Metrics]) -> None:
    """Fill the columns of `result` with the totals of `launches`."""
    row = result.row
    total = Metrics(*map(sum, zip(*launches, strict=True)))
    row.device_source = NCU
    row.device_kernel_time = 1e-9 * total.nanoseconds
    row.device_IC, row.device_cycles = total.instructions, total.cycles
    row.device_misses, row.device_L2_misses = total.l1_misses, total.l2_misses
    row.device_bank_conflicts = total.wavefronts - total.ideal_wavefronts
    weighted_percent = sum(launch.occupancy_percent * launch.active_cycles for launch in launches)
    for column, numerator, denominator, detail in (
        ("device_occupancy", weighted_percent / 100, total.active_cycles, "active cycles"),
        ("device_coalescing", total.ideal_sectors, total.sectors, "global loads or stores"),
    ):
        if denominator:
            row.set_value(column, numerator / denominator)
        else:
            note = Reason.NO_COUNTER.make_note(detail=f"{NCU} saw no {detail}")
            result.add_note(note.for_columns(column))
    # Tensor cores raise the compute roof, which matters only if it is below the memory roof.
    memory_seconds = (row.bytes or 0) / row.peak_bandwidth if row.peak_bandwidth else 0
    if (
        total.tensor_cycles
        and row.peak_flops
        and (row.flops or 0) > memory_seconds * row.peak_flops
    ):
        row.peak_flops = None
        result.add_note(Reason.TENSOR_CORES.make_note().for_columns("peak_flops"))
