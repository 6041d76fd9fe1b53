"""Words the evidence that call stacks give about idle CPUs."""

from layerprof.analysis.explain import thread_events, waits
from layerprof.analysis.explain.frames import Activity
from layerprof.analysis.explain.thread_work import ThreadId
from layerprof.base.formatting import format_percent
from layerprof.base.units import format_seconds
from layerprof.render.explain.dispatch import Description, describe_evidence
from layerprof.render.explain.phrases import format_location, join_sentences

OVERLAP_THREADS = (
    "Let the threads work at the same time: start all of them before waiting for any, and let "
    "each go on without waiting for another's turn."
)
WAIT_DESCRIPTIONS = {
    Activity.JOIN: Description("waiting for other threads or processes to end", OVERLAP_THREADS),
    Activity.CONDITION: Description("blocked until another thread wakes them", OVERLAP_THREADS),
    Activity.POLL: Description("polling", OVERLAP_THREADS),
    Activity.SLEEP: Description(
        "asleep",
        "Remove or shorten the sleep. If it waits for an event, block on that event instead.",
    ),
    Activity.IO: Description(
        "blocked on input or output",
        "Overlap the input or output with work, or transfer larger blocks.",
    ),
    Activity.LOCK: Description("blocked on a lock"),
    Activity.SPIN_LOCK: Description("spinning on a lock"),
}


def _format_wait(wait: waits.SampledWait | None) -> str:
    if not wait:
        return ""
    location = f" at {format_location(wait.location)}" if wait.location else ""
    activity = WAIT_DESCRIPTIONS[wait.activity].text
    return f"Threads spend {format_percent(wait.time_fraction)} of the time {activity}{location}."


def _format_thread(thread: ThreadId) -> str:
    if not thread.process:
        return f"thread {thread.thread}"
    process = f"process {thread.process}"
    return f"thread {thread.thread} of {process}" if thread.thread else process


@describe_evidence.register
def _describe_sampled_wait(wait: waits.SampledWait) -> Description:
    return Description(_format_wait(wait), WAIT_DESCRIPTIONS[wait.activity].remedy)


@describe_evidence.register
def _describe_exclusive_work(work: waits.ExclusiveWork) -> Description:
    text = (
        f"For {format_percent(work.time_fraction)} of the time, {_format_thread(work.thread)} runs "
        "code that no other thread runs."
    )
    return Description(join_sentences([text, _format_wait(work.wait)]))


@describe_evidence.register
def _describe_rotating_serial_work(work: waits.RotatingSerialWork) -> Description:
    text = (
        f"For {format_percent(work.time_fraction)} of the time, one thread runs this code alone. "
        "The threads take turns at it."
    )
    return Description(join_sentences([text, _format_wait(work.wait)]))


@describe_evidence.register
def _describe_rotating_imbalance(imbalance: waits.RotatingImbalance) -> Description:
    text = "Threads wait while others still work, and the slowest is not always the same one."
    return Description(join_sentences([text, _format_wait(imbalance.wait)]))


@describe_evidence.register
def _describe_thread_starts(starts: thread_events.ThreadStarts) -> Description:
    count = f"{starts.start_count:,.0f}"
    return Description(f"A call starts {count} threads or processes, enough to account for that.")


@describe_evidence.register
def _describe_wake_ups(wake_ups: thread_events.WakeUps) -> Description:
    count = f"{wake_ups.context_switch_count:,.0f}"
    return Description(f"Threads block and wake {count} times in a call, each time only briefly.")


@describe_evidence.register
def _describe_unequal_work(work: waits.UnequalWork) -> Description:
    busiest, idlest = map(_format_thread, work.threads)
    longest, shortest = map(format_seconds, work.work_seconds)
    text = f"{busiest.capitalize()} works for {longest}"
    text += ", and no other does." if busiest == idlest else f" and {idlest} for {shortest}."
    return Description(join_sentences([text, _format_wait(work.wait)]))


@describe_evidence.register
def _describe_thread_overhead(overhead: waits.ThreadOverhead) -> Description:
    text = f"Samples find {format_percent(overhead.time_fraction)} of the time in "
    if overhead.process_count == 1:
        return Description(f"{text}starting, waking and ending threads.")
    processes = f"{overhead.process_count:,} processes"
    return Description(f"{text}starting, waking and ending its {processes} and their threads.")


@describe_evidence.register
def _describe_region_waits(region_waits: waits.RegionWaits) -> Description:
    percent = format_percent(region_waits.time_fraction)
    return Description(f"In its parallel regions, that takes {percent} of the threads' time.")
