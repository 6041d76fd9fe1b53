"""Words the evidence from the machine code of hot loops."""

from layerprof.analysis.explain import branches, loops
from layerprof.base.formatting import format_percent
from layerprof.base.units import format_quantity
from layerprof.render.explain.dispatch import Description, describe_evidence


@describe_evidence.register
def _describe_dependency_chain(chain: loops.DependencyChain) -> Description:
    text = (
        f"Each iteration depends on the previous one, through {chain.operations}: "
        f"an estimated {chain.estimated_cycles:.3g} cycles, and "
    )
    if chain.iteration_cycles is None:
        text += f"{format_percent(chain.sample_fraction)} of the loop's samples."
    else:
        text += f"an iteration takes {chain.iteration_cycles:.3g}."
    if not chain.is_scalar_sum:
        return Description(text)
    if chain.has_vector_operations:
        text += " The loop uses vectors, but it adds their elements in order."
    return Description(
        text,
        "Let the compiler keep several partial sums: put `#pragma omp simd reduction(+ : sum)` on "
        "the loop, or compute several results at once. This changes the rounding.",
        "Keep several partial sums and add them at the end, or compute several results at once. "
        "This changes the rounding.",
    )


@describe_evidence.register
def _describe_cache_misses(misses: loops.CacheMisses) -> Description:
    text = (
        f"It has {format_quantity(misses.miss_count)} simulated L1 misses in a call, one for every "
        f"{misses.cycles_per_miss:.3g} cycles, and {format_percent(misses.load_fraction)} of its "
        "samples wait on memory."
    )
    if misses.is_streaming:
        text += " That is about the data that the problem must move, so blocking cannot help."
    elif fraction := misses.conflict_fraction:
        text += f" A fully associative cache would avoid {format_percent(fraction)} of them."
    return Description(text)


@describe_evidence.register
def _describe_memory_stalls(stalls: loops.MemoryStalls) -> Description:
    return Description(
        f"An instruction takes {stalls.cpi:.2g} cycles, and {format_percent(stalls.load_fraction)} "
        "of the loop's samples wait on a load or a store. Its misses were not simulated."
    )


@describe_evidence.register
def _describe_branch_misses(misses: branches.BranchMisses) -> Description:
    return Description(
        f"It has {format_quantity(misses.miss_count)} simulated branch mispredictions in a call, "
        f"which is {format_percent(misses.miss_rate)} of its branches and one for every "
        f"{misses.cycles_per_miss:.3g} cycles."
    )


@describe_evidence.register
def _describe_divisions(divisions: loops.Divisions) -> Description:
    if divisions.busy_fraction > divisions.sample_fraction:
        return Description(
            "Its divisions and square roots keep the divider busy for an estimated "
            f"{format_percent(divisions.busy_fraction)} of each iteration."
        )
    percent = format_percent(divisions.sample_fraction)
    return Description(f"{percent} of the loop's samples wait on a division or a square root.")


@describe_evidence.register
def _describe_vector_width(width: loops.VectorWidth) -> Description:
    operand = "one number" if width.vector_bytes is None else f"{width.vector_bytes} bytes"
    return Description(
        f"Its {width.instruction_count} instructions take {width.iteration_cycles:.3g} cycles, and "
        f"it computes on {operand} at a time. This machine's vectors have {width.widest_bytes} "
        "bytes."
    )


@describe_evidence.register
def _describe_unexplained_loop(loop: loops.UnexplainedLoop) -> Description:
    text = f"This loop takes {format_percent(loop.time_fraction)} of the time"
    text += f", at {loop.cpi:.2g} cycles per instruction." if loop.cpi else "."
    if loop.has_branches:
        return Description(
            text,
            "It branches. Time it on sorted or constant input: if that is faster, the branches "
            "are mispredicted.",
        )
    if loop.load_fraction:
        return Description(
            f"{text} {format_percent(loop.load_fraction)} of its samples are at loads or stores.",
            "Time it on data that fits the L1 cache: if an element then costs less, it waits for "
            "memory.",
        )
    return Description(
        text,
        'Time it with flags = "-march=native -ffast-math", or try `layerprof tune`: a gain shows '
        "that the order or the width of its arithmetic limits it.",
    )
