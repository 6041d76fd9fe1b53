"""One row class for each stored table. Their fields are the only definition of the columns.

Fields are in stored order. Counts and times are per call, in base units.
"""

from dataclasses import dataclass
from typing import Self

from layerprof.store.notes import Note, Reason
from layerprof.store.schema import Row, copy_column, define_column
from layerprof.store.subject import Subject

SIMULATED, PROJECTED = "simulated", "projected"


@dataclass(slots=True, kw_only=True)
class PointRow(Row):
    """The columns that identify a point, together with the swept parameters in `extra`."""

    dataset: str | None = define_column("the model's or the workload's name")
    training_inputs_count: int | None = define_column("the batch size")
    omp_threads: int = define_column("the requested number of threads", default=1)
    impl: str = define_column("the variant", default="")
    dtype: str | None = define_column("f64 or f32")
    isa: str | None = define_column("the instruction set that the variant ran with")
    full_name: str | None = define_column("the layer and function, as the lab writes them")
    function: str | None = define_column("the function")
    layer: int | None = define_column("the layer's number; empty for a whole step")
    layer_type: str | None = define_column("the layer's type")
    wait_policy: str | None = define_column("how idle threads wait")
    bind: str | None = define_column("how threads are pinned")
    caches: str = define_column(
        "warm, or cold if each call finds its data in no cache", default="warm"
    )
    ranks: int | None = define_column("MPI processes; empty unless it ran under mpiexec")
    compiler: str | None = define_column("the compiler, if the config names one")
    flags: str | None = define_column("further compiler options")
    nvcc_flags: str | None = define_column("further options for nvcc")


@dataclass(slots=True, kw_only=True)
class MeasuredColumns(PointRow):
    """The measurements of a ResultRow. The config's events follow them, in `extra`."""

    reps: int | None = define_column("calls timed")
    runtime: float | None = define_column("seconds that those calls took together")
    ET: float | None = define_column("median seconds per call")
    ET_low: float | None = define_column("lower end of ET's 95% interval")
    ET_high: float | None = define_column("upper end of ET's 95% interval")
    ET_flushed: float | None = define_column(
        "ET with denormals flushed to zero, if the call had any"
    )
    marked_ET: float | None = define_column(
        "a model's layers' seconds together, as observed before they are scaled to ET"
    )
    device_time: float | None = define_column(
        "median seconds of a call's CUDA kernels, by the GPU's events"
    )
    device_time_low: float | None = define_column("lower end of device_time's 95% interval")
    device_time_high: float | None = define_column("upper end of device_time's 95% interval")
    transfer_time: float | None = define_column(
        "median seconds of a call's copies to the GPU and back"
    )
    device_memory: float | None = define_column("bytes of the buffers on the GPU")
    device_kernel_time: float | None = define_column(
        "seconds inside the kernels, without launch latencies", "device_source"
    )
    device_IC: float | None = define_column("warp instructions of all kernels", "device_source")
    device_cycles: float | None = define_column("GPU cycles of all kernels", "device_source")
    device_misses: float | None = define_column(
        "32-byte sectors that missed the GPU's L1 caches", "device_source"
    )
    device_L2_misses: float | None = define_column(
        "32-byte sectors that missed the GPU's L2 cache", "device_source"
    )
    device_occupancy: float | None = define_column(
        "resident warps of an active multiprocessor, over its maximum", "device_source"
    )
    device_coalescing: float | None = define_column(
        "sectors that perfectly coalesced accesses would need, over those requested",
        "device_source",
    )
    device_bank_conflicts: float | None = define_column(
        "extra shared-memory wavefronts that bank conflicts caused", "device_source"
    )
    IC: float | None = define_column("instructions of thread 0", "IC_source")
    misses: float | None = define_column("L1 data misses of thread 0", "misses_source")
    cycles: float | None = define_column("user-mode cycles of thread 0", "cycles_source")
    PAPI_REF_CYC: float | None = define_column("reference cycles of thread 0", "cycles_source")
    TIC: float | None = define_column("instructions of all threads", "IC_source")
    Tmisses: float | None = define_column("L1 data misses of all threads", "misses_source")
    L2_misses: float | None = define_column("L2 misses of all threads", SIMULATED)
    L3_misses: float | None = define_column("L3 misses of all threads", SIMULATED)
    branches: float | None = define_column("branches of all threads, from the translator")
    branch_misses: float | None = define_column(
        "mispredicted branches of all threads", "branch_misses_source"
    )
    critical_IC: float | None = define_column(
        "instructions on the critical path, with a core each", SIMULATED
    )
    contention_time: float | None = define_column(
        "upper bound on the seconds lost to contention between cores", PROJECTED
    )
    data_contention_time: float | None = define_column(
        "the part of contention_time that is shared data and bandwidth", PROJECTED
    )
    sync_transfers: float | None = define_column(
        "cache lines that barriers and locks would move between cores", PROJECTED
    )
    region_time: float | None = define_column(
        "seconds of thread 0 in fork, join and the latency of barriers"
    )
    lock_wait_time: float | None = define_column("seconds that thread 0 waits for locks")
    ET_round_min: float | None = define_column("ET of the fastest round that had its CPUs")
    ET_round_max: float | None = define_column("ET of the slowest round that had its CPUs")
    # The reader computes these four, in projection.py.
    ET_projected_low: float | None = define_column("lower end of ET with a core each", PROJECTED)
    ET_projected_high: float | None = define_column("upper end of ET with a core each", PROJECTED)
    drift_low: float | None = define_column("factor for drift in ET_projected_low")
    drift_high: float | None = define_column("factor for drift in ET_projected_high")
    clock_MHz: float | None = define_column("the core's clock")
    core_pace: float | None = define_column(
        "adds per cycle of a calibration loop between calls, on the slowest core"
    )
    barrier_latency: float | None = define_column(
        "seconds for an empty barrier, measured between calls"
    )
    line_latency: float | None = define_column(
        "seconds to transfer a cache line between cores, or from memory on one CPU"
    )
    line_stream_time: float | None = define_column(
        "seconds per line to update consecutive cache lines, from memory"
    )
    region_latency: float | None = define_column("seconds for an empty parallel region")
    cpu_wait: float | None = define_column(
        "fraction of the time that a thread was runnable but had no CPU"
    )
    sample_coverage: float | None = define_column(
        "sampled CPU time over the measured CPU time that the method can sample"
    )
    started_threads: float | None = define_column("threads and processes that a call starts")
    flops: float | None = define_column("floating-point operations that the function needs")
    bytes: float | None = define_column("bytes that the function must move")
    items: float | None = define_column("units of work, as a workload counts them")
    peak_flops: float | None = define_column(
        "this machine's FLOP/s at the point's threads, dtype and best isa"
    )
    isa_peak_flops: float | None = define_column("the same with the point's own isa")
    peak_bandwidth: float | None = define_column(
        "this machine's read bytes/s at the point's threads and data size"
    )


@dataclass(slots=True, kw_only=True)
class DerivedColumns(MeasuredColumns):
    """The columns of a ResultRow that the reader computes. The config's metrics follow them.

    Each column's meaning is its formula, which may use any earlier column. To add a metric, add a
    field.
    """

    CPI: float | None = define_column("cycles / IC")
    IPC: float | None = define_column("IC / cycles")
    CT: float | None = define_column("ET / cycles")
    MHz: float | None = define_column("cycles / ET / 1e6")
    speedup: float | None = define_column("at_one_thread(ET) / ET")
    efficiency: float | None = define_column("speedup / omp_threads")
    vs_baseline: float | None = define_column("of_baseline(ET) / ET")
    # On a GPU these rates exclude the transfers, as the GPU's peak rates do.
    flops_per_s: float | None = define_column("flops / fmin(ET, device_time)")
    bytes_per_s: float | None = define_column("bytes / fmin(ET, device_time)")
    items_per_s: float | None = define_column("items / fmin(ET, device_time)")
    intensity: float | None = define_column("flops / bytes")


@dataclass(slots=True, kw_only=True)
class ResultRow(DerivedColumns):
    """A row of results.csv: one point."""

    IC_source: str | None = define_column("papi, perf_event, translated, valgrind or blocks")
    misses_source: str | None = define_column("papi, perf_event or simulated")
    cycles_source: str | None = define_column("papi, perf_event or estimated")
    branch_misses_source: str | None = define_column("simulated")
    events_source: str | None = define_column(
        "papi or perf_event, for the columns that `events` adds"
    )
    sample_method: str | None = define_column("perf_event or ptrace, for all sampled times")
    device_source: str | None = define_column("ncu, for the counts of a CUDA variant")
    totals: str | None = define_column(
        "TIC and Tmisses are `summed` over threads, or `extrapolated` from one"
    )
    oversubscribed: bool = define_column("more threads than usable CPUs", default=False)
    team_size: int | None = define_column("threads in the largest team that the call had")
    result_check: str | None = define_column("passed, failed, or nothing to check")
    race_check: str | None = define_column("passed, failed, or did not apply; empty if it was off")
    peer_backend: str | None = define_column(
        "the peer library's fastest layout and back end, which was timed"
    )
    subject: Subject = define_column(  # noqa: RUF009 (it returns a dataclass field)
        "kernel, program, python, model, torch or cuda", default=Subject.KERNEL
    )
    node: str | None = define_column("the machine's name")
    device_name: str | None = define_column("the GPU that a CUDA variant ran on")
    point: int = define_column(
        "the number that links the rows of the other tables to this one", default=0
    )
    status: str = define_column("ok, wrong, crashed, timeout, refused or skipped", default="ok")
    note: str | None = define_column("the reason for the status, and for any empty cell")

    def __post_init__(self) -> None:
        self.subject = Subject(self.subject)


class TimedRow(ResultRow):
    """The static type of a ResultRow for which `cases.is_timed` is true. It has no instances."""

    ET: float


@dataclass(slots=True, kw_only=True)
class DetailRow(Row):
    """The leading columns of every detail table, which link a row to its point."""

    point: int = copy_column(ResultRow, "point")
    impl: str = define_column("the variant", default="")
    omp_threads: int = define_column("the requested number of threads", default=1)


@dataclass(slots=True, kw_only=True)
class ThreadRow(DetailRow):
    """A row of threads.csv: one thread of a point. The config's events follow, in `extra`."""

    thread: int = define_column("the OpenMP thread's number", default=0)
    rank: int | None = define_column(
        "the MPI rank; threads are numbered consecutively across ranks"
    )
    outside_team: bool = define_column(
        "OpenMP did not start it; a kernel has one row for all such threads", default=False
    )
    IC: float | None = define_column("instructions", "IC_source")
    misses: float | None = define_column("L1 data misses", "misses_source")
    cycles: float | None = define_column("user-mode cycles", "cycles_source")
    PAPI_REF_CYC: float | None = define_column("reference cycles", "cycles_source")
    IC_source: str | None = copy_column(ResultRow, "IC_source")
    misses_source: str | None = copy_column(ResultRow, "misses_source")
    cycles_source: str | None = copy_column(ResultRow, "cycles_source")
    exact_IC: float | None = define_column(
        "instructions without spin-waiting, if IC is a hardware count"
    )
    spin_IC: float | None = define_column("instructions in spin-waits", SIMULATED)
    executed_branches: float | None = define_column("branches, jumps, calls and returns")
    simulated_branch_misses: float | None = define_column("mispredicted branches")
    user_time: float | None = define_column("seconds on a CPU in user mode, spinning included")
    kernel_time: float | None = define_column("seconds on a CPU in the kernel")
    off_cpu_time: float | None = define_column(
        "seconds asleep or waiting for a CPU; these three add up to ET"
    )
    mpi_time: float | None = define_column(
        "seconds that the rank spent inside MPI, in its first thread's row"
    )
    context_switches: float | None = define_column("context switches")
    page_faults: float | None = define_column("page faults")
    regions: float | None = define_column("parallel regions that the thread took part in")
    criticals: float | None = define_column("critical sections entered")
    locks: float | None = define_column("OpenMP locks acquired")
    barriers: float | None = define_column("barriers passed inside parallel regions")
    chunks: float | None = define_column("requests to OpenMP for a chunk of a loop")
    serial_time: float | None = define_column(
        "seconds outside parallel regions; this and the next four add up to ET"
    )
    work_time: float | None = define_column("seconds working inside regions")
    barrier_time: float | None = define_column(
        "seconds waiting for the last thread, at barriers and regions' ends"
    )
    lock_time: float | None = define_column(
        "seconds acquiring and releasing critical sections and locks"
    )
    fork_join_time: float | None = define_column(
        "seconds that OpenMP takes for regions, barriers and chunks"
    )
    denormal_share: float | None = define_column(
        "fraction of its regions or batches of calls with a denormal operand"
    )
    simulated_conflict: float | None = define_column(
        "L1 misses that a fully associative cache would avoid"
    )
    simulated_accesses: float | None = define_column("loads and stores")
    simulated_true_sharing: float | None = define_column(
        "L1 misses on bytes that another thread used"
    )
    simulated_false_sharing: float | None = define_column(
        "L1 misses only because another thread used the line"
    )


@dataclass(slots=True, kw_only=True)
class SampleRow(DetailRow):
    """A row of samples.csv: one round, which times all compared points in fresh processes."""

    round: int = define_column("the round's number", default=0)
    at: float | None = define_column("the round's Unix time, in seconds")
    reps: int | None = define_column("calls timed")
    runtime: float | None = copy_column(MeasuredColumns, "runtime")
    ET: float | None = define_column("the round's median seconds per call")
    ET_min: float | None = define_column("the round's fastest sample")
    device_time: float | None = copy_column(MeasuredColumns, "device_time")
    transfer_time: float | None = copy_column(MeasuredColumns, "transfer_time")
    clock_MHz: float | None = define_column("the core's clock")
    core_pace: float | None = copy_column(MeasuredColumns, "core_pace")
    barrier_latency: float | None = copy_column(MeasuredColumns, "barrier_latency")
    cpu_wait: float | None = copy_column(MeasuredColumns, "cpu_wait")
    disturbed: bool = define_column(
        "other load slowed the cores, so ET excludes the round", default=False
    )


@dataclass(slots=True, kw_only=True)
class LocationRow(DetailRow):
    """The columns of a detail row that refers to a source location."""

    file: str = define_column("a key of `sources` in run.json, or a library's name", default="")
    line: int | None = define_column("the line number; empty for a library")
    function: str | None = define_column(
        "the function that the line is in, if it was sampled and has a symbol"
    )


@dataclass(slots=True, kw_only=True)
class LineRow(LocationRow):
    """A row of lines.csv: a source line with a large part of the counts, summed over threads."""

    library: str | None = define_column("the program or library that holds its code")
    time: float | None = define_column("sampled seconds on a CPU")
    serial_time: float | None = define_column("the part of `time` outside parallel regions")
    atomic_time: float | None = define_column(
        "the part of `time` at atomic instructions and fences"
    )
    translated_IC: float | None = define_column(
        "instructions, with those of what the line inlines and, in a kernel, calls in libc"
    )
    block_IC: float | None = define_column("instructions, in results of format 3")
    valgrind_IC: float | None = define_column(
        "instructions, with those of what the line inlines or calls"
    )
    simulated_misses: float | None = define_column("L1 data misses")
    simulated_conflict: float | None = copy_column(ThreadRow, "simulated_conflict")
    simulated_true_sharing: float | None = copy_column(ThreadRow, "simulated_true_sharing")
    simulated_false_sharing: float | None = copy_column(ThreadRow, "simulated_false_sharing")
    simulated_L2_misses: float | None = define_column("L2 misses")
    simulated_L3_misses: float | None = define_column("L3 misses")
    executed_branches: float | None = copy_column(ThreadRow, "executed_branches")
    simulated_branch_misses: float | None = copy_column(ThreadRow, "simulated_branch_misses")

    @property
    def instruction_count(self) -> float:
        """The line's instructions from whichever source counted them, or 0."""
        return self.translated_IC or self.block_IC or self.valgrind_IC or 0


@dataclass(slots=True, kw_only=True)
class LoopRow(LocationRow):
    """A row of loops.csv: a hot innermost loop, with an analysis of its machine code."""

    library: str | None = copy_column(LineRow, "library")
    time: float | None = copy_column(LineRow, "time")
    lines: str | None = define_column("the loop's source lines in `file`, space-separated")
    instructions: int | None = define_column("instructions in the loop body")
    scalar_operations: int | None = define_column("scalar floating-point instructions in the body")
    vector_operations: int | None = define_column("vector arithmetic instructions in the body")
    branches: int | None = define_column("conditional branches other than the back edge")
    calls: int | None = define_column("function calls in the body")
    divisions: int | None = define_column("divisions and square roots in the body")
    vector_bytes: int | None = define_column("the width of its widest vector arithmetic")
    widest_bytes: int | None = define_column("the width of the machine's widest vectors")
    element_bytes: int | None = define_column("the size of its floating-point numbers")
    chain: str | None = define_column("the longest loop-carried dependency chain")
    chain_line: int | None = define_column("the line of that chain")
    chain_cycles: float | None = define_column(
        "the cycles that the chain needs in an iteration", "estimated"
    )
    chain_time: float | None = define_column("sampled seconds at the chain's operations")
    load_time: float | None = define_column("sampled seconds at instructions that use memory")
    divide_time: float | None = define_column("sampled seconds at divisions and square roots")


@dataclass(slots=True, kw_only=True)
class CallRow(LocationRow):
    """A row of calls.csv: the calls from one source line into the C and C++ libraries."""

    callee: str | None = define_column("the library's function that the line called")
    library: str | None = define_column("the library that defines `callee`")
    time: float | None = copy_column(LineRow, "time")
    kernel_time: float | None = define_column("the part of `time` in the operating system")
    blocked_time: float | None = define_column("sampled seconds blocked in `callee`")
    lock_time: float | None = define_column(
        "the part of `time` and `blocked_time` spent in lock operations"
    )


@dataclass(slots=True, kw_only=True)
class RegionRow(LocationRow):
    """A row of regions.csv: a parallel region. Times after `time` are summed over its threads."""

    calls: float | None = define_column("times that the region ran")
    time: float | None = define_column("seconds from its start to its end")
    work_time: float | None = copy_column(ThreadRow, "work_time")
    tasks: float | None = define_column("tasks that ran in it")
    longest_task_time: float | None = define_column(
        "seconds of the longest task, in each run of the region"
    )
    solo_time: float | None = define_column("seconds in which one thread works between barriers")
    imbalance_time: float | None = copy_column(ThreadRow, "barrier_time")
    lock_time: float | None = copy_column(ThreadRow, "lock_time")
    fork_join_time: float | None = copy_column(ThreadRow, "fork_join_time")


@dataclass(slots=True, kw_only=True)
class PartRow(DetailRow):
    """A row of parts.csv: the time of one function of one layer in a `train_model` point."""

    layer: int | None = copy_column(PointRow, "layer")
    layer_type: str | None = define_column("the layer's type")
    function: str | None = define_column("the function")
    ET: float | None = define_column("median seconds per step")


@dataclass(slots=True, kw_only=True)
class LayerRow(DetailRow):
    """A row of layer_times.csv: equal layers of a PyTorch model, in all their calls of one pass."""

    layer: int | None = define_column("the layer's number; empty for what lies between layers")
    name: str = define_column("the modules' names, with ranges of their indices", default="")
    type: str | None = define_column("the module's class, or the operator")
    shapes: str | None = define_column("the inputs and outputs of its first call")
    calls: int | None = define_column("calls in one pass")
    ET: float | None = define_column("median seconds; those of a point add up to its ET")
    ET_low: float | None = copy_column(MeasuredColumns, "ET_low")
    ET_high: float | None = copy_column(MeasuredColumns, "ET_high")
    backward_time: float | None = define_column("the part of ET in the backward pass")
    flops: float | None = define_column("floating-point operations of its products")
    weight_bytes: float | None = define_column("bytes of the weights and inputs that it reads")
    activation_bytes: float | None = define_column("bytes of the other tensors that it uses")
    activation_bandwidth: float | None = define_column(
        "this machine's read bytes/s at the size of one call's activations"
    )


@dataclass(slots=True, kw_only=True)
class OperatorRow(DetailRow):
    """A row of operators.csv: one thread, in the calls of one operator by one module."""

    layer: int | None = copy_column(LayerRow, "layer")
    module_index: int = define_column("the module's index in `named_modules()`", default=0)
    module: str | None = define_column("the module's name; empty for the model itself")
    operator: str | None = define_column("the operator; empty for the module's own code")
    phase: str | None = define_column("forward or backward")
    thread: int = copy_column(ThreadRow, "thread")
    shapes: str | None = copy_column(LayerRow, "shapes")
    ET: float | None = define_column("median seconds per pass, in the row of thread 0")
    flops: float | None = copy_column(LayerRow, "flops")
    bytes: float | None = define_column("bytes of the tensors that it uses")
    regions: float | None = copy_column(ThreadRow, "regions")
    serial_time: float | None = copy_column(ThreadRow, "serial_time")
    work_time: float | None = copy_column(ThreadRow, "work_time")
    barrier_time: float | None = copy_column(ThreadRow, "barrier_time")
    lock_time: float | None = copy_column(ThreadRow, "lock_time")
    fork_join_time: float | None = copy_column(ThreadRow, "fork_join_time")
    IC: float | None = copy_column(ThreadRow, "IC")
    misses: float | None = copy_column(ThreadRow, "misses")
    cycles: float | None = copy_column(ThreadRow, "cycles")


@dataclass(slots=True, kw_only=True)
class NoteRow(DetailRow):
    """A row of notes.csv: one part of a point's `note`."""

    reason: str = define_column("the lower-case name of a member of notes.Reason", default="")
    columns: str | None = define_column(
        "the columns that are empty for this reason, space-separated"
    )
    text: str = define_column("the note", default="")

    @classmethod
    def from_note(cls, note: Note) -> Self:
        """Return the stored form of `note`, with default link columns."""
        return cls(reason=note.reason.name.lower(), columns=" ".join(note.columns), text=note.text)

    def to_note(self) -> Note:
        """Return the note that this row stores."""
        return Note(Reason.from_name(self.reason), self.text, tuple((self.columns or "").split()))


@dataclass(slots=True, kw_only=True)
class TraceRow(PointRow):
    """A row of trace.csv: one thread's accesses to one tensor. docs/memory.md has the details."""

    thread: int = copy_column(ThreadRow, "thread")
    tensor: str = define_column("a buffer's name, or scratch, other or libgomp", default="")
    tensor_bytes: int | None = define_column("the tensor's size")
    accesses: int | None = define_column("loads and stores")
    bytes_touched: int | None = define_column("distinct bytes accessed")
    bytes_read: int | None = define_column("bytes loaded")
    bytes_written: int | None = define_column("bytes stored")
    reads_per_element: float | None = define_column("bytes_read / bytes_touched")
    writes_per_element: float | None = define_column("bytes_written / bytes_touched")
    parallel_bytes_touched: int | None = define_column("bytes_touched inside parallel regions")
    parallel_reads_per_element: float | None = define_column(
        "reads_per_element inside parallel regions"
    )
    parallel_writes_per_element: float | None = define_column(
        "writes_per_element inside parallel regions"
    )
    slice_bytes: int | None = define_column(
        "the length of the contiguous range that holds the median accessed byte"
    )
    working_set: int | None = define_column(
        "the cache size at which 90% of the tensor's reuses hit"
    )
    shared_lines: int | None = define_column("cache lines that another thread also accesses")
    misses: int | None = define_column("L1 data misses")
    cold: int | None = define_column("L1 misses on the first access to a line")
    capacity: int | None = define_column("L1 misses that a fully associative cache would have too")
    conflict: int | None = define_column("L1 misses that a fully associative cache would avoid")
    true_sharing: int | None = define_column("L1 misses on bytes that another thread used")
    false_sharing: int | None = define_column("L1 misses only because another thread used the line")
    l2_misses: int | None = define_column("L2 misses")
    l3_misses: int | None = define_column("L3 misses")
    misses_source: str | None = copy_column(ResultRow, "misses_source")
    status: str = copy_column(ResultRow, "status")
    note: str | None = copy_column(ResultRow, "note")
    point: int = copy_column(ResultRow, "point")


@dataclass(slots=True, kw_only=True)
class CurveRow(DetailRow):
    """A row of curves.csv: one sample of a thread's miss curve."""

    thread: int = define_column("the OpenMP thread's number", default=0)
    lines: int = define_column("the capacity of a fully associative cache, in lines", default=0)
    misses: int = define_column("the thread's misses in that cache", default=0)


# The detail tables of a sweep, in the order in which the writer appends to them.
DETAIL_ROW_CLASSES: dict[str, type[DetailRow]] = {
    "threads": ThreadRow,
    "samples": SampleRow,
    "lines": LineRow,
    "loops": LoopRow,
    "calls": CallRow,
    "regions": RegionRow,
    "parts": PartRow,
    "layer_times": LayerRow,
    "operators": OperatorRow,
    "notes": NoteRow,
}
ROW_CLASSES: dict[str, type[Row]] = {
    **DETAIL_ROW_CLASSES,
    "trace": TraceRow,
    "curves": CurveRow,
    "results": ResultRow,
}
