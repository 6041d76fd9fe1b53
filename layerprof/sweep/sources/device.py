"""The name and the peak rates of the GPU that a point ran on."""

from functools import cached_property

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.store.notes import Reason
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import Source, Stage
from layerprof.toolchain.cuda import Device, DeviceError, DevicePeaks, Nvcc, find_nvcc

HOST_ONLY_COLUMNS = ("IC", "misses", "cycles", "PAPI_REF_CYC", "time")


class DeviceProfile(Source):
    """Also records why the CPU's columns are empty."""

    stage = Stage.PROFILE
    requires = Capability.DEVICE
    fills = ("device_name", "peak_flops", "peak_bandwidth")

    @cached_property
    def _nvcc(self) -> Nvcc:
        nvcc = find_nvcc()
        assert nvcc
        return nvcc

    @cached_property
    def _peaks(self) -> DevicePeaks:
        self.pool.stop_workers()  # a GPU may allow only one process at a time
        return self._nvcc.measure_peaks()

    def measure(self, executor: Executor, result: PointResult) -> None:
        device = self._nvcc.device
        assert isinstance(device, Device)
        result.row.device_name = device.name
        gap = Reason.ON_DEVICE.make_note()
        columns = (*HOST_ONLY_COLUMNS, *self.config.events)
        result.add_note(gap.for_columns(*columns, label="CPU counts or times by line"))
        try:
            record_peaks(result, self._peaks)
        except DeviceError as error:
            gap = Reason.PASS_FAILED.make_note(
                detail=f"when the GPU's peaks were measured, {error}"
            )
            result.add_note(gap.for_columns("peak_flops", "peak_bandwidth"))


def record_peaks(result: PointResult, peaks: DevicePeaks) -> None:
    """Record each peak that applies to the point, unless the point exceeds it."""
    row = result.row
    assert row.device_memory is not None and row.device_time is not None
    peak_flops = peaks.f32_flops if result.is_single_precision else peaks.f64_flops
    for column, work, peak in (
        ("peak_flops", row.flops, peak_flops),
        ("peak_bandwidth", row.bytes, peaks.get_bandwidth(row.device_memory)),
    ):
        if work and work <= peak * row.device_time:
            row.set_value(column, peak)
        elif work:
            result.add_note(Reason.ABOVE_THE_ROOF.make_note().for_columns(column))
