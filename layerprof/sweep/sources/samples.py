"""Time by call stack, line, function and library, from samples of every thread."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.store.notes import Note, Reason
from layerprof.store.profile import OPENMP_RUNTIME
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sampling import compute_budget
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources import call_stacks, hot_code, library_calls
from layerprof.sweep.sources.call_stacks import Sample
from layerprof.sweep.sources.coverage import BUDGET_FRACTION, collect_samples
from layerprof.sweep.sources.denormals import record_denormals
from layerprof.sweep.sources.hot_code import SampledTimes, is_work_module
from layerprof.toolchain.symbols import symbolize_all
from layerprof.worker.catalog import get_builtin_catalog
from layerprof.worker.process import WorkerError

# A note names code that was not counted or sampled if it has this fraction of the time.
MIN_REPORTED_FRACTION = 0.05
VECTOR_BYTES_BY_ISA = {"avx512": 64, "avx2": 32}


class TimeSamples(Source):
    """Fills the stacks, the times of lines.csv, loops.csv and calls.csv, and the time in MPI."""

    stage = Stage.PROFILE
    requires = Capability.SAMPLE
    reads = ("kernel_time", "rank", "outside_team")
    fills = (
        *("time", "serial_time", "atomic_time", "element_bytes", "mpi_time"),
        *("sample_coverage", "sample_method", "started_threads", "denormal_share", "ET_flushed"),
    )

    def measure(self, executor: Executor, result: PointResult) -> None:
        if not self._should_sample(executor, result):
            return
        try:
            reply = collect_samples(executor, result)
        except WorkerError as error:
            columns = ("time", "mpi_time") if result.point.ranks else ("time",)
            result.add_note(error.to_gap_note().for_columns(*columns, label="times by line"))
            return
        samples = call_stacks.build_samples(result, reply)
        result.stacks = call_stacks.merge_stacks(sample.stack for sample in samples)
        result.calls = library_calls.build_rows(samples)
        _record_lines(result, [sample for sample in samples if sample.stack.is_on_cpu])
        _record_mpi_times(result)
        _describe_gaps(result, reply.reports[0].covers_kernel)
        record_denormals(executor, result, reply.denormal_fractions)

    def _should_sample(self, executor: Executor, result: PointResult) -> bool:
        if result.point.ranks:
            return True  # nothing else gives the time in MPI
        # Oversubscribed threads spin for each other, which would dominate the profile.
        if self.config.counters == "time" or result.row.oversubscribed:
            return False
        is_slower_than_timing = (
            BUDGET_FRACTION * compute_budget(self.plan) < executor.min_sampling_seconds
        )
        return not (result.point.is_builtin and is_slower_than_timing)


def _record_lines(result: PointResult, samples: Sequence[Sample]) -> None:
    """Fill lines.csv and loops.csv from the innermost frames of the running threads."""
    times = result.sampled_times = _sum_by_address(samples)
    serial_times = _sum_by_address(_select_serial_samples(samples))
    sampled_code = {sample.code[0].address: sample.code[0] for sample in samples}
    hot_addresses = hot_code.select_hot_addresses(times)
    atomics = hot_code.find_atomics(hot_addresses)
    loops = hot_code.find_hot_loops(times, hot_addresses)
    loop_addresses = (address for loop in loops for address in loop.addresses)
    locations = symbolize_all([*atomics.values(), *loop_addresses])
    for address, seconds in times.items():
        code = sampled_code[address]
        location = locations[atomics[address]] if address in atomics else code.location
        row = result.get_line_row(*location)
        row.function, row.library = location.function, code.library
        row.time = (row.time or 0) + seconds
        row.serial_time = (row.serial_time or 0) + serial_times.get(address, 0)
        if address in atomics:
            row.atomic_time = (row.atomic_time or 0) + seconds
    libraries = {module: code.library for (module, _), code in sampled_code.items()}
    widest_bytes = VECTOR_BYTES_BY_ISA.get(get_builtin_catalog().isas[0], 16)
    result.loops = [
        loop.build_row(locations, libraries[loop.module], widest_bytes) for loop in loops
    ]


def _select_serial_samples(samples: Sequence[Sample]) -> list[Sample]:
    """Return the samples outside parallel regions.

    A stack that lacks its outer frames counts as serial only if it is the first thread's, and its
    line is never sampled in a region.
    """

    def is_in_region(sample: Sample) -> bool:
        stack = sample.stack
        has_evidence = any(f.is_region or f.library == OPENMP_RUNTIME for f in stack.frames)
        return has_evidence or (not stack.is_complete and stack.thread > 0)

    parallel_lines = {sample.code[0].location for sample in filter(is_in_region, samples)}
    return [
        sample
        for sample in samples
        if sample.stack.sample_count
        and not is_in_region(sample)
        and (sample.stack.is_complete or sample.code[0].location not in parallel_lines)
    ]


def _record_mpi_times(result: PointResult) -> None:
    """Fill `mpi_time` in the row of each rank's first thread. MPI's own threads do not count."""
    ranks = {row.rank: index for index, row in sorted(result.threads.items(), reverse=True)}
    for rank, index in ranks.items():
        if rank is not None:
            result.threads[index].mpi_time = sum(
                stack.seconds
                for stack in result.stacks
                if stack.thread == index and any(frame.is_mpi for frame in stack.frames)
            )


def _describe_gaps(result: PointResult, covers_kernel: bool) -> None:
    """Add notes on significant time that has no line: in the kernel, or in the program itself."""

    def sum_times(library: str) -> float:
        return sum(row.time or 0 for row in result.lines.values() if row.library == library)

    total_time = sum(row.time or 0 for row in result.lines.values())
    unsampled_time = sum(stack.seconds for stack in result.stacks if not stack.sample_count)
    if not covers_kernel and unsampled_time > MIN_REPORTED_FRACTION * total_time:
        result.add_note(Reason.KERNEL_NOT_SAMPLED.make_note(fraction=unsampled_time / total_time))
    program = result.point.variants[0].file.resolve().name
    has_lines = any(key[1] for key, row in result.lines.items() if row.library == program)
    if sum_times(program) > total_time / 10 and not has_lines:
        result.add_note(Reason.NO_DEBUG_INFO.make_note(library=program))


def ensure_sampled_times(executor: Executor, result: PointResult) -> SampledTimes:
    """Return the point's sampled times, sampling it first if needed. Raises WorkerError."""
    if result.sampled_times is None:
        samples = call_stacks.build_samples(result, collect_samples(executor, result))
        result.sampled_times = _sum_by_address(s for s in samples if s.stack.is_on_cpu)
    return result.sampled_times


def _sum_by_address(samples: Iterable[Sample]) -> SampledTimes:
    times: defaultdict[tuple[str, int], float] = defaultdict(float)
    for stack, code in samples:
        times[code[0].address] += stack.seconds
    return dict(times)


def compute_library_fractions(times: SampledTimes, subset: SampledTimes) -> dict[str, float]:
    """Return each library's time in `subset` as a fraction of the work in `times`, descending."""
    work_time = sum(seconds for (module, _), seconds in times.items() if is_work_module(module))
    fractions: defaultdict[str, float] = defaultdict(float)
    for (module, _), seconds in subset.items():
        if is_work_module(module):
            fractions[Path(module).name] += seconds / work_time
    return dict(sorted(fractions.items(), key=lambda item: -item[1]))


def check_uncounted_time(
    result: PointResult, fractions: dict[str, float], max_fraction: float, reason: str
) -> Note | None:
    """Return why a count is unusable if the `fractions` that it omits exceed `max_fraction`.

    If the count is usable but the omission is significant, adds a note to `result`.
    """
    fraction = sum(fractions.values())
    fields = {"fraction": fraction, "library": next(iter(fractions), ""), "reason": reason}
    if fraction > max_fraction:
        return Reason.OTHER_CODE.make_note(**fields)
    if fraction > MIN_REPORTED_FRACTION:
        result.add_note(Reason.UNCOUNTED_CODE.make_note(**fields))
    return None
