"""Words the evidence that a single point gives about its work."""

from layerprof.analysis.explain import work
from layerprof.analysis.explain.callers import CallbackTime
from layerprof.analysis.explain.libraries import LibraryCalls
from layerprof.base.formatting import format_list, format_percent
from layerprof.base.units import format_quantity, format_seconds
from layerprof.render.explain.dispatch import Description, describe_evidence
from layerprof.render.explain.phrases import format_threads

AVOID_LIBRARY_LOCK = (
    "The lock is the library's own. Call the function less often, by caching its results or by "
    "collecting each thread's output in a buffer, or replace it with code that takes no lock."
)
USE_PRIVATE_GENERATOR = (
    "Give each thread a private generator, such as a std::minstd_rand or rand_r's seed."
)


@describe_evidence.register
def _describe_library_calls(calls: LibraryCalls) -> Description:
    callees = format_list((callee or "a function" for callee in calls.callees), 3)
    text = (
        f"Samples find {format_percent(calls.time_fraction)} of the time in {callees} of "
        f"{calls.library.partition('.so')[0]}"
    )
    if calls.uses_global_state:
        text += ", which keeps one state for all threads"
    elif calls.takes_lock:
        text += ", which takes a lock inside the library"
    if calls.is_shared_generator:
        return Description(f"{text}.", USE_PRIVATE_GENERATOR)
    return Description(f"{text}.", AVOID_LIBRARY_LOCK if calls.takes_lock else "")


@describe_evidence.register
def _describe_callback_time(time: CallbackTime) -> Description:
    callee = time.callee or "the library function"
    text = (
        f"Samples find {format_percent(time.time_fraction)} of the time under {callee}, including "
        f"its calls of {time.callback}."
    )
    if "sort" not in callee:
        return Description(text)
    return Description(
        text,
        f"Sort less data, compute the keys that {time.callback} compares beforehand, or use a "
        "sort that inlines the comparison, such as std::sort or a radix sort.",
    )


@describe_evidence.register
def _describe_library_samples(samples: work.LibrarySamples) -> Description:
    percent = format_percent(samples.time_fraction)
    return Description(f"Samples find {percent} of the time in {samples.library}.")


@describe_evidence.register
def _describe_denormals(denormals: work.Denormals) -> Description:
    text, threads = "It computes with denormal numbers.", denormals.affected_threads
    if 0 < len(threads) < denormals.thread_count:
        text = (
            f"{'Threads' if len(threads) > 1 else 'Thread'} {format_list(map(str, threads))} had "
            "denormal operands, and the others did not. Flushing them is a per-thread setting."
        )
    seconds = format_seconds(denormals.flushed_seconds)
    return Description(f"{text} In a trial that flushed them, a call took {seconds}.")


@describe_evidence.register
def _describe_page_faults(faults: work.PageFaults) -> Description:
    return Description(
        f"A call has {format_quantity(faults.fault_count)} page faults, and "
        f"{format_percent(faults.kernel_fraction)} of its time is in the kernel."
    )


@describe_evidence.register
def _describe_atomic_samples(samples: work.AtomicSamples) -> Description:
    return Description(
        f"Samples find {format_percent(samples.time_fraction)} of the time at atomic "
        "instructions, fences and spin-waits."
    )


@describe_evidence.register
def _describe_off_cpu_time(time: work.OffCpuTime) -> Description:
    percent = format_percent(time.time_fraction)
    return Description(f"Its thread is off a CPU for {percent} of the time.")


@describe_evidence.register
def _describe_no_samples(samples: work.NoSamples) -> Description:
    if samples.coverage is not None:
        return Description(
            f"Samples cover only {format_percent(samples.coverage)} of its CPU time, so the causes "
            "that rest on them are withheld.",
            "Run it on an idle machine. If it starts many short-lived threads or processes, time "
            "it with a pool of them.",
        )
    return Description("The results have no samples of its time.")


@describe_evidence.register
def _describe_time_outside_loops(time: work.TimeOutsideLoops) -> Description:
    return Description(
        f"{format_percent(time.time_fraction)} of the time is outside the hot loops.",
        "Time it with that line's work removed, or inlined into the loop that calls it.",
    )


@describe_evidence.register
def _describe_arithmetic_peak(peak: work.ArithmeticPeak) -> Description:
    return Description(
        f"It reaches {format_percent(peak.peak_fraction)} of the machine's peak on "
        f"{format_threads(peak.thread_count)}."
    )


@describe_evidence.register
def _describe_bandwidth_peak(peak: work.BandwidthPeak) -> Description:
    return Description(
        f"It moves {format_quantity(peak.bytes_per_second)}B/s, "
        f"{format_percent(peak.peak_fraction)} of the peak read bandwidth of "
        f"{format_threads(peak.thread_count)} for that much data."
    )
