"""The label and the default remedy of each cause, and the wording of a diagnosis."""

import dataclasses
from typing import NamedTuple

from layerprof.analysis.explain.causes import CauseKind, Cost
from layerprof.analysis.explain.diagnosis import DiagnosedCause, Diagnosis, DisturbedTimes
from layerprof.render.explain.dispatch import (
    Context,
    Description,
    describe_evidence,
    render_finding,
)
from layerprof.render.explain.items import Cause, Finding
from layerprof.render.explain.phrases import (
    RUN_WHEN_IDLE,
    format_location,
    join_lines,
    join_sentences,
)


class CauseDescription(NamedTuple):
    label: str
    remedy: str
    remedy_without_openmp: str = ""  # only if `remedy` assumes OpenMP


MEASURE_THREADS = "Sweep it with `layerprof run`, which times each thread's work and waits."

CAUSE_DESCRIPTIONS = {
    CauseKind.SERIAL: CauseDescription(
        "serial code",
        "Move the serial work into a parallel loop, or make it cheaper.",
        "Divide that work among threads, or make it cheaper.",
    ),
    CauseKind.IMBALANCE: CauseDescription(
        "imbalance",
        "Give the threads equal work: use schedule(static, 1) or schedule(dynamic), or "
        "parallelize a loop with more iterations.",
        "Divide the work by its cost, or let each worker take small batches from a shared queue.",
    ),
    CauseKind.LOCKS: CauseDescription(
        "locks",
        "Let each thread sum into a private copy and merge once, or split the work so that "
        "threads write different elements.",
    ),
    CauseKind.FORK_JOIN: CauseDescription(
        "fork and join",
        "Give each thread more work at a time: parallelize an outer loop, open one region around "
        "the loops with `omp for nowait` inside, or use larger chunks. A short call may be "
        "fastest on one thread.",
        "Start the workers once and reuse them, and give each more work between two wake-ups.",
    ),
    CauseKind.EXTRA_INSTRUCTIONS: CauseDescription(
        "extra instructions",
        "Do once what every thread now repeats, such as set-up or clearing and merging a copy.",
    ),
    CauseKind.FALSE_SHARING: CauseDescription(
        "false sharing",
        "Put what each thread writes on a separate cache line (alignas(64), or larger chunks in "
        "the schedule), or sum in a local variable and store once.",
        "Put what each thread writes on a separate cache line with alignas(64), or sum in a local "
        "variable and store once.",
    ),
    CauseKind.TRUE_SHARING: CauseDescription(
        "true sharing",
        "Threads write the same data, so its cache lines move between cores. Let each update a "
        "private copy, as a reduction does, and combine them once.",
    ),
    CauseKind.ATOMICS: CauseDescription(
        "atomic operations",
        "Do fewer of them: update a private copy, and add it to the shared one at the end.",
    ),
    CauseKind.IDLE: CauseDescription(
        "idle CPUs",
        "Its threads sleep, exit early or are too few: look for serial phases and load imbalance, "
        "and check that the program takes its thread count from {threads}.",
    ),
    CauseKind.MPI: CauseDescription(
        "time inside MPI",
        "Threads idle while their rank is in MPI. Send fewer and larger messages, or overlap them "
        "with work.",
    ),
    CauseKind.MPI_WAITING: CauseDescription(
        "waiting in MPI for the slowest rank", "Split the work more evenly over the ranks."
    ),
    CauseKind.DEPENDENCY_CHAIN: CauseDescription(
        "dependency chain",
        "Run several independent chains at once: compute several results in one loop, or split "
        "this one into parts that are combined at the end.",
    ),
    CauseKind.SCALAR_CODE: CauseDescription(
        "scalar code", "Vectorize the loop. `layerprof inspect` reports why the compiler did not."
    ),
    CauseKind.NARROW_VECTORS: CauseDescription(
        "narrow vectors",
        'Build with flags = "-march=native", and for 64-byte vectors -mprefer-vector-width=512.',
    ),
    CauseKind.DIVISION: CauseDescription(
        "division",
        "Multiply by a reciprocal that is computed outside the loop, or divide by a constant.",
    ),
    CauseKind.DENORMALS: CauseDescription(
        "denormals",
        "Flush them on every thread, with _mm_setcsr(_mm_getcsr() | 0x8040) inside the parallel "
        "region, or scale the data so that it stays normal.",
    ),
    CauseKind.BANDWIDTH: CauseDescription(
        "memory bandwidth",
        "Only moving fewer bytes can gain much: reuse data while it is cached (a larger batch, "
        "blocks, fused passes), or use a smaller type.",
    ),
    CauseKind.ARITHMETIC: CauseDescription(
        "the arithmetic peak", "Only fewer operations, a smaller type or more cores can gain much."
    ),
    CauseKind.CAPACITY_MISSES: CauseDescription(
        "capacity misses",
        "Access the data in memory order, and work in blocks that fit the cache. Sort or prefetch "
        "random accesses. For a kernel, `layerprof trace` shows which tensor misses.",
    ),
    CauseKind.CONFLICT_MISSES: CauseDescription(
        "conflict misses",
        "Its addresses are a power of two apart, so they map to a few sets of the cache. Pad "
        "each row or array by a cache line, or copy a block into a small buffer first.",
    ),
    CauseKind.MEMORY_STALLS: CauseDescription(
        "stalls at loads and stores",
        "Look for a long stride or a random order in its accesses.",
    ),
    CauseKind.BRANCH_MISSES: CauseDescription(
        "branch mispredictions",
        "Its branches depend on the data. Compute both alternatives and select one without a "
        "branch, or sort or partition the data so that the outcomes come in runs.",
    ),
    CauseKind.PAGE_FAULTS: CauseDescription(
        "page faults",
        "The first access to each page causes a fault. Allocate large buffers once, and reuse "
        "them.",
    ),
    CauseKind.ALLOCATION: CauseDescription(
        "allocation", "Allocate outside the loop: reserve space once, or keep a buffer per thread."
    ),
    CauseKind.LIBRARY_CALL: CauseDescription(
        "time in a library",
        "Call it less often or on less data, or use a faster or vectorized version of it.",
    ),
    CauseKind.OUTSIDE_USER_MODE: CauseDescription(
        "time in the kernel or asleep",
        "Keep system calls, input and output, and sleeps out of the loop.",
    ),
    CauseKind.OVERSUBSCRIPTION: CauseDescription(
        "oversubscription", "Use no more threads than the machine has CPUs."
    ),
    CauseKind.SHARED_CORES: CauseDescription(
        "shared cores", "Use no more threads than cores, and measure on an idle machine."
    ),
    CauseKind.CLOCK: CauseDescription(
        "a lower clock",
        "The clock falls as more cores are active. Disable turbo to measure only the code's "
        "scaling.",
    ),
    # The remaining kinds identify no cause, so their remedy is an experiment that would.
    CauseKind.UNEXPLAINED: CauseDescription(
        "unexplained",
        'Sweep it with `layerprof run` and counters = "auto", which samples each line and '
        "counts its instructions and misses.",
    ),
    CauseKind.WITHHELD: CauseDescription("withheld (disturbed)", RUN_WHEN_IDLE),
    CauseKind.THREAD_0_SHARE: CauseDescription(
        "thread 0's extra instructions",
        f"They are serial code, load imbalance, added work or spinning. {MEASURE_THREADS}",
    ),
    CauseKind.SLOWER_INSTRUCTIONS: CauseDescription(
        "higher CPI", f"These counts do not show why. {MEASURE_THREADS}"
    ),
    CauseKind.CYCLE_TIME: CauseDescription(
        "higher CT", f"It is a lower clock, or time outside user mode. {MEASURE_THREADS}"
    ),
}


def get_cause_label(kind: CauseKind) -> str:
    return CAUSE_DESCRIPTIONS[kind].label


def get_cause_remedy(kind: CauseKind) -> str:
    return CAUSE_DESCRIPTIONS[kind].remedy


def describe_cost(cost: Cost) -> Description:
    """Return the cost's evidence in words, and the most specific remedy."""
    description = describe_evidence(cost.evidence)
    source = description if description.remedy else CAUSE_DESCRIPTIONS[cost.kind]
    alternative = "" if cost.uses_openmp else source.remedy_without_openmp
    return Description(description.text, alternative or source.remedy)


def render_cause(cause: DiagnosedCause) -> Cause:
    """Return the worded form of `cause`."""
    kind, description = cause.cost.kind, describe_cost(cause.cost)
    label = get_cause_label(kind)
    if kind.reported_kind is not kind:
        label = f"{get_cause_label(kind.reported_kind)}: {label}"
    return Cause(
        name=kind.reported_kind.value,
        label=label,
        place=format_location(cause.cost.location),
        gain=cause.gain,
        evidence=description.text,
        remedy=description.remedy,
        case=cause.case_label,
        impl=cause.row.impl,
        threads=cause.row.omp_threads,
    )


@render_finding.register
def _render_diagnosis(diagnosis: Diagnosis, _: Context) -> Finding:
    causes = list(map(render_cause, diagnosis.causes))
    return Finding(
        "cause",
        title=f"{diagnosis.impl}: {causes[0].located_label}",
        text=join_lines(f"{cause.heading}: {cause.evidence}" for cause in causes),
        remedy=join_sentences(cause.remedy for cause in causes),
        data={"impl": diagnosis.impl, "causes": list(map(dataclasses.asdict, causes))},
    )


@describe_evidence.register
def _describe_disturbed_times(_: DisturbedTimes) -> Description:
    return Description("Other processes disturbed its times and samples.")
