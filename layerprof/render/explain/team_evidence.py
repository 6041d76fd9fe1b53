"""Words the evidence for the parts of a team's lost speedup."""

from dataclasses import astuple

from layerprof.analysis.explain import exact_counts, team
from layerprof.analysis.explain.profile import Fractions
from layerprof.base.formatting import format_count, format_list, format_percent, format_ratio
from layerprof.base.units import format_quantity, format_seconds
from layerprof.render.explain.dispatch import Description, describe_evidence
from layerprof.render.explain.phrases import (
    format_added_lines,
    format_fractions,
    format_location,
    format_threads,
    join_sentences,
)


def _append_regions(text: str, regions: Fractions) -> str:
    return f"{text} By region: {format_fractions(regions)}." if regions else text


@describe_evidence.register
def _describe_constant_instructions(evidence: team.ConstantInstructions) -> Description:
    threads = format_threads(evidence.thread_count)
    return Description(f"Thread 0 runs as many instructions at {threads} as at 1 thread.")


@describe_evidence.register
def _describe_no_parallel_region(evidence: team.NoParallelRegion) -> Description:
    if not evidence.unused_directive:
        return Description("It runs on one thread, so the other CPUs are idle.")
    return Description(
        f"It opens no parallel region, although {format_location(evidence.unused_directive)} has "
        "an OpenMP directive.",
        "Compile and link with -fopenmp, without which the compiler ignores the directive. If the "
        "build has that flag, check that the run reaches the directive.",
    )


@describe_evidence.register
def _describe_partial_team(evidence: team.PartialTeam) -> Description:
    return Description(
        "Some regions use only part of the team, so threads idle for "
        f"{format_percent(evidence.idle_fraction)} of the call."
    )


@describe_evidence.register
def _describe_serial_section(section: team.SerialSection) -> Description:
    text = f"Thread 0 spends {format_percent(section.time_fraction)} of the call outside regions."
    if section.max_speedup:
        text += f" That code caps speedup at {section.max_speedup:.3g} on any number of threads."
    return Description(text)


@describe_evidence.register
def _describe_solo_sections(solo: team.SoloSections) -> Description:
    return Description(
        f"For {format_percent(solo.time_fraction)} of the call, one thread works alone between two "
        "barriers of this region, as in `single` or `masked`.",
        "Divide that work among the team, or let the other threads continue meanwhile.",
    )


@describe_evidence.register
def _describe_large_task(task: team.LargeTask) -> Description:
    tasks, percent = format_count(task.task_count, "task"), format_percent(task.work_fraction)
    text = _append_regions(f"One of {tasks} holds {percent} of the work.", task.regions)
    return Description(text, "Split the largest task.")


@describe_evidence.register
def _describe_barrier_waits(waits: team.BarrierWaits) -> Description:
    longest, shortest = map(format_seconds, waits.work_seconds)
    text = (
        f"The average thread waits at barriers for {format_percent(waits.wait_fraction)} of the "
        f"time. Thread {waits.threads[0]} works for {longest} and thread {waits.threads[1]} for "
        f"{shortest}."
    )
    if counts := waits.instruction_counts:
        text += f" They run {' and '.join(map(format_quantity, counts))} instructions."
    return Description(_append_regions(text, waits.regions), _choose_imbalance_remedy(waits))


def _choose_imbalance_remedy(waits: team.BarrierWaits) -> str:
    kind, chunk_size = astuple(waits.schedule) if waits.schedule else ("", None)
    if kind == "sections":
        return "Split the longest section, or replace the sections with tasks of similar size."
    if waits.has_thread_without_work and chunk_size not in (None, "1"):
        return (
            f"A thread gets no chunk of the loop. Lower the chunk size, {chunk_size}, to well "
            "below the iteration count over the thread count, or remove it."
        )
    if kind in ("dynamic", "guided"):
        return (
            f"The schedule is already {kind}, so one chunk takes too long. Use smaller chunks, "
            "start with the longest iterations, or split them."
        )
    if chunk_size == "1":
        return "The cost of the iterations repeats with the thread count. Use schedule(dynamic)."
    return ""


@describe_evidence.register
def _describe_lock_waits(waits: team.LockWaits) -> Description:
    events = []
    if waits.critical_count:
        events.append(f"enters {round(waits.critical_count):,} critical sections")
    if waits.lock_count:
        events.append(f"takes {round(waits.lock_count):,} locks")
    text = f"A call {' and '.join(events)}. " if events else ""
    percent = format_percent(waits.wait_fraction)
    text += f"The average thread waits for them for {percent} of its time."
    return Description(_append_regions(text, waits.regions))


@describe_evidence.register
def _describe_runtime_overhead(overhead: team.RuntimeOverhead) -> Description:
    counts = {
        "parallel region": overhead.region_count,
        "barrier": overhead.barrier_count,
        "chunk": overhead.chunk_count,
        "task": overhead.task_count,
    }
    events = " and ".join(format_count(count, noun) for noun, count in counts.items() if count)
    text = (
        f"In a call, thread 0 goes through {events}. Each costs a thread "
        f"{format_seconds(overhead.overhead_seconds)}, for "
        f"{format_seconds(overhead.work_seconds)} of work."
    )
    return Description(_append_regions(text, overhead.regions))


@describe_evidence.register
def _describe_thread_cpu_times(times: team.ThreadCpuTimes) -> Description:
    seconds = format_list(map(format_seconds, times.user_seconds))
    return Description(f"Its threads run for {seconds}.")


@describe_evidence.register
def _describe_instruction_growth(growth: team.InstructionGrowth) -> Description:
    text = f"Together the threads run {format_ratio(growth.ratio)} the instructions of one thread."
    return Description(join_sentences([text, format_added_lines(growth.added_lines)]))


@describe_evidence.register
def _describe_no_thread_times(_: team.NoThreadTimes) -> Description:
    return Description("The results have no per-thread times.")


@describe_evidence.register
def _describe_unexplained_slowdown(slowdown: team.UnexplainedSlowdown) -> Description:
    return Description(
        f"Its work takes longer on {format_threads(slowdown.thread_count)} than on one, and "
        "nothing that was measured accounts for that.",
        "Run two one-thread copies at the same time. If they slow each other as much, they "
        "compete for the machine's caches or memory. If not, the threads share data.",
    )


@describe_evidence.register
def _describe_calibration_slowdown(slowdown: team.CalibrationSlowdown) -> Description:
    text = (
        f"A calibration loop ran {format_percent(1 - slowdown.pace_ratio)} slower with "
        f"{format_threads(slowdown.thread_count)} than with one."
    )
    if count := slowdown.performance_core_count:
        return Description(
            f"{text} The machine has {format_count(count, 'performance core')}, and its other "
            "cores are slower.",
            f'Use at most {format_threads(count)} with bind = "close", or a dynamic schedule.',
        )
    if slowdown.core_count:
        return Description(f"{text} The machine has {format_count(slowdown.core_count, 'core')}.")
    return Description(f"{text} Other processes used the cores, or some cores are a slower type.")


@describe_evidence.register
def _describe_clock_drop(drop: team.ClockDrop) -> Description:
    return Description(
        f"The clock was {drop.clock_mhz:,.0f} MHz between the calls, against "
        f"{drop.single_thread_clock_mhz:,.0f} MHz with one thread."
    )


@describe_evidence.register
def _describe_contended_atomics(atomics: team.ContendedAtomics) -> Description:
    return Description(
        f"{describe_evidence(atomics.samples).text} They take longer than on one thread, so "
        "threads contend for a cache line.",
        "If each thread has a separate variable, this is false sharing: give each a cache line "
        "with alignas(64). If not, update a private copy, and add it to the shared one at the end.",
    )


@describe_evidence.register
def _describe_sharing_misses(misses: team.SharingMisses) -> Description:
    target = "data that another thread wrote"
    if misses.is_false_sharing:
        target = "a cache line in which another thread wrote other bytes"
    count = format_quantity(misses.miss_count)
    return Description(f"In the simulation, {count} L1 misses per call are on {target}.")


@describe_evidence.register
def _describe_reduced_team(evidence: team.ReducedTeam) -> Description:
    requested = format_threads(evidence.requested_thread_count)
    return Description(f"OpenMP started only {evidence.actual_thread_count} of the {requested}.")


@describe_evidence.register
def _describe_non_user_time(time: team.NonUserTime) -> Description:
    text = (
        f"Threads spend {format_percent(time.kernel_fraction)} of their time in the kernel and "
        f"{format_percent(time.off_cpu_fraction)} off a CPU"
    )
    if time.page_fault_count is not None:
        text += (
            f", with {format_quantity(time.page_fault_count)} page faults and "
            f"{format_quantity(time.context_switch_count)} context switches per call"
        )
    return Description(f"{text}.")


@describe_evidence.register
def _describe_cycle_time_growth(growth: team.CycleTimeGrowth) -> Description:
    clock = ", at the same clock" if growth.is_same_clock else ""
    return Description(f"CT is {format_ratio(growth.ratio)} that of one thread{clock}.")


@describe_evidence.register
def _describe_thread_0_instructions(evidence: team.Thread0Instructions) -> Description:
    return Description(
        f"Thread 0 runs {format_percent(evidence.ratio)} of the instructions that it runs at 1 "
        f"thread, where an equal split is {format_percent(1 / evidence.thread_count)}."
    )


@describe_evidence.register
def _describe_cpi_growth(growth: team.CpiGrowth) -> Description:
    text = f"Thread 0's CPI goes from {growth.cpi[0]:.3g} at 1 thread to {growth.cpi[1]:.3g}"
    if growth.misses_per_instruction:
        before, after = (1000 * rate for rate in growth.misses_per_instruction)
        text += f", and its L1 misses per 1,000 instructions from {before:.3g} to {after:.3g}"
    return Description(f"{text}.")


@describe_evidence.register
def _describe_mpi_time(time: team.MpiTime) -> Description:
    percent = format_percent(time.time_fraction)
    return Description(f"The average rank is inside MPI for {percent} of the time.")


@describe_evidence.register
def _describe_unequal_counts(counts: exact_counts.UnequalCounts) -> Description:
    text = (
        f"By exact counts, thread {counts.busiest_thread} runs "
        f"{format_percent(counts.instruction_fraction)} of the instructions."
    )
    return Description(
        text if counts.has_parallel_region else f"{text} It opens no parallel region."
    )


@describe_evidence.register
def _describe_counted_growth(growth: exact_counts.CountedGrowth) -> Description:
    ratio = format_ratio(growth.ratio)
    return Description(f"By exact counts, the threads run {ratio} the instructions of one.")


@describe_evidence.register
def _describe_counted_false_sharing(sharing: exact_counts.CountedFalseSharing) -> Description:
    percent = format_percent(sharing.miss_rate)
    return Description(f"In the simulation, false sharing makes {percent} of its accesses miss.")
