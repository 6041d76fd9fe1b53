"""The typed form of what `Executor.sample_stacks` returns."""

from layerprof.store.stacks import ThreadState
from layerprof.sweep.sources.replies import ReplyModel, TimedProbeReply
from layerprof.toolchain.symbols import DebugLocation
from layerprof.worker.sampler import EXIT_SECONDS_PER_PROCESS


class SampledThread(ReplyModel):
    process: int  # its index in the order of starting
    row: int  # among the rows of its rank in threads.csv; the executor adds it
    rank: int | None  # from the process's environment


class SampledFrame(ReplyModel):
    module: str
    address: int
    locations: list[DebugLocation]  # the innermost inlined call first


class SampledStack(ReplyModel):
    thread: int  # an index into SamplerReport.threads
    state: ThreadState
    system_call: str
    frames: list[int]  # indices into SamplerReport.frames, the innermost first
    is_complete: bool
    count: int
    seconds: float
    elapsed_seconds: float  # each sample's time over the runnable threads; 0 if it is blocked


class SamplerReport(ReplyModel):
    """The samples of one run of a program, or of all calls in a worker."""

    method: str
    covers_kernel: bool  # otherwise threads are sampled only in user mode, and when blocked
    threads: list[SampledThread]
    frames: list[SampledFrame]
    stacks: list[SampledStack]
    lost_sample_count: int
    started_thread_count: int
    # These are of all the time that the sampler was attached, and not only of the measured calls.
    sampled_time: float
    cpu_time: float
    attached_time: float  # the part of `cpu_time` before the processes began to exit
    user_fraction: float  # of `cpu_time`, from timer ticks

    @property
    def coverable_time(self) -> float:
        """The CPU time that the method can sample. All the rest is in the kernel."""
        if not self.covers_kernel:
            return self.cpu_time * self.user_fraction
        # A setuid program is detached too, so only plausible amounts count as the time to exit. A
        # process that no timer tick has hit is reported as having no kernel time.
        process_count = len({thread.process for thread in self.threads})
        kernel_time = self.cpu_time * (1 - self.user_fraction)
        max_exit_time = kernel_time + EXIT_SECONDS_PER_PROCESS * process_count
        return min(self.cpu_time, max(self.attached_time, self.cpu_time - max_exit_time))


class StacksReply(TimedProbeReply):
    reports: list[SamplerReport]
    # By OpenMP thread, or -1 for all others: the fraction of its intervals with a denormal operand.
    denormal_fractions: tuple[tuple[int, float], ...] = ()
