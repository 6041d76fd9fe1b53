"""Words the comparison of two points by ET = IC × CPI × CT."""

from typing import assert_never

from layerprof.analysis.explain.pairs import CpiGap, CycleTimeGap, InstructionGap, PairComparison
from layerprof.analysis.explain.results_index import require_value
from layerprof.analysis.ratios import TIME_FACTORS, has_comparable_counts
from layerprof.base.formatting import format_percent, format_ratio
from layerprof.base.units import format_quantity
from layerprof.render.explain.causes import describe_cost, get_cause_label
from layerprof.render.explain.dispatch import Context, Description, render_finding
from layerprof.render.explain.items import Finding
from layerprof.render.explain.phrases import (
    BREAK_TIE,
    format_added_lines,
    format_location,
    format_time,
    join_lines,
    join_sentences,
)
from layerprof.store.rows import TimedRow

COUNT_COLUMNS = ("IC", "cycles")

USE_ONE_SOURCE = 'Count both points with one source: see their `note`. Valgrind needs isa = "avx2".'
REDUCE_INSTRUCTIONS = (
    "Reduce thread 0's instructions: split the work among more threads, remove copies and merges, "
    "or vectorize the inner loop."
)
REDUCE_WAITS = (
    "Reduce thread 0's waiting: open fewer parallel regions, take fewer locks, and give the "
    "threads equal work."
)
ISOLATE_DIFFERENCE = (
    "What makes its instructions slower is unexplained. Change one difference between the two at "
    "a time, and time each step."
)
STAY_IN_USER_MODE = (
    "Keep thread 0 in user mode: open fewer parallel regions, take fewer locks, allocate outside "
    "the loop, and use no more threads than CPUs."
)
FIX_CLOCK = (
    "The core ran slower. Fix the clock (the `performance` governor, no turbo), check the "
    "cooling, and measure again."
)


def _get_count_sources(first: TimedRow, second: TimedRow, column: str) -> list[str | None]:
    """Return where the two points' counts in `column` came from."""
    return [row.get_value(f"{column}_source") for row in (first, second)]


@render_finding.register
def _render_pair(pair: PairComparison, context: Context) -> Finding:
    first, second, label = pair.first, pair.second, context.format_label
    title = f"{label(first)} takes {format_ratio(first.ET / second.ET)} as long as {label(second)}"
    times = f"The times are {format_time(first)} and {format_time(second)}."
    gap_text, remedy, _ = _describe_gap(pair, context)
    if pair.is_tie:
        title += ": a tie"
        times += " Their intervals overlap, so ET's ratio may be noise."
        remedy = BREAK_TIE
    elif pair.dominant_factor:
        title += f": {pair.dominant_factor} explains most of it"
    lines = [_format_equation(pair), times, gap_text]
    if pair.cause:
        evidence, remedy, _ = describe_cost(pair.cause)
        location = format_location(pair.cause.location)
        lines.append(
            f"In {label(pair.slow)}, the cause is {get_cause_label(pair.cause.kind)}"
            f"{f' at {location}' if location else ''}. {evidence}"
        )
    data = {
        "cause": pair.cause.kind.value if pair.cause else None,
        "points": [context.format_name(first), context.format_name(second)],
        "ratios": pair.ratios,
        "dominant": pair.dominant_factor,
        "tie": pair.is_tie,
        "sources": {column: _get_count_sources(first, second, column) for column in COUNT_COLUMNS},
    }
    return Finding("pair", title, join_lines(lines), remedy, data)


def _format_equation(pair: PairComparison) -> str:
    def format_factor(name: str) -> str:
        if (value := pair.ratios[name]) is None:
            return f"{name} unknown"
        return f"{name} {value:.2f}" if value >= 0.1 else f"{name} {value:.2g}"

    equation = f"{format_factor('ET')} = {' × '.join(map(format_factor, TIME_FACTORS))}"
    if not pair.dominant_factor:
        return f"{equation}."
    sources = "; ".join(
        f"{column}: {pair.first.get_value(f'{column}_source') or 'source not stated'}"
        for column in COUNT_COLUMNS
    )
    return f"{equation}, for thread 0 ({sources})."


def _describe_gap(pair: PairComparison, context: Context) -> Description:
    slow, fast, slow_label = pair.slow, pair.fast, context.format_label(pair.slow)
    match gap := pair.gap:
        case None:
            reasons = (_format_missing_count(pair, column, context) for column in COUNT_COLUMNS)
            return Description(join_lines(reasons), USE_ONE_SOURCE)
        case InstructionGap():
            return Description(_format_ic_gap(gap, slow, fast, slow_label), REDUCE_INSTRUCTIONS)
        case CpiGap():
            remedy = REDUCE_WAITS if gap.is_due_to_waits else ISOLATE_DIFFERENCE
            return Description(_format_cpi_gap(gap, slow, fast, slow_label), remedy)
        case CycleTimeGap():
            sentences = _format_clock(gap, slow, slow_label), _format_non_user_time(gap, slow_label)
            remedy = FIX_CLOCK if gap.is_due_to_clock else STAY_IN_USER_MODE
            return Description(join_sentences(sentences), remedy)
        case _:
            assert_never(gap)


def _format_missing_count(pair: PairComparison, column: str, context: Context) -> str:
    rows = pair.first, pair.second
    if labels := [context.format_label(row) for row in rows if not row.get_value(column)]:
        return f"There is no count of {column} for {' or '.join(labels)}."
    if has_comparable_counts(*rows, column):
        return ""
    sources = " and ".join(map(str, _get_count_sources(*rows, column)))
    return f"The counts of {column} come from {sources}, which cannot be compared."


def _format_ic_gap(gap: InstructionGap, slow: TimedRow, fast: TimedRow, slow_label: str) -> str:
    slow_count, fast_count = (format_quantity(require_value(row.IC)) for row in (slow, fast))
    text = f"In {slow_label}, thread 0 runs {slow_count} instructions against {fast_count}"
    if gap.total_ratio:
        text += f". All threads together run {format_ratio(gap.total_ratio)} as many"
    if gap.thread_0_fractions:
        fractions = " against ".join(map(format_percent, gap.thread_0_fractions))
        text += f", so the gap is in thread 0's fraction of them: {fractions}"
    return join_sentences([f"{text}.", format_added_lines(gap.added_lines)])


def _format_cpi_gap(gap: CpiGap, slow: TimedRow, fast: TimedRow, slow_label: str) -> str:
    text = f"In {slow_label}, an instruction takes {slow.CPI:.3g} cycles against {fast.CPI:.3g}."
    if gap.misses_per_instruction:
        rates = " against ".join(f"{1000 * rate:.3g}" for rate in gap.misses_per_instruction)
        text += f" L1 misses per 1,000 instructions ({slow.misses_source}) are {rates}"
        text += "." if gap.has_more_misses else ", so their number does not explain it."
    if gap.wait_fractions:
        slow_percent, fast_percent = map(format_percent, gap.wait_fractions)
        text += (
            f" Thread 0 waits in OpenMP for {slow_percent} of the call against {fast_percent}, "
            "and spinning there counts as cycles."
        )
    return text


def _format_clock(gap: CycleTimeGap, slow: TimedRow, slow_label: str) -> str:
    if gap.cycle_length_ratio == 1:
        ratio = require_value(slow.PAPI_REF_CYC) / require_value(slow.cycles)
        return (
            "The clock did not change, so this is not throttling: PAPI_REF_CYC / cycles is "
            f"{ratio:.2f} at both points."
        )
    if gap.cycle_length_ratio:
        ratio = 1 / gap.cycle_length_ratio
        return f"By PAPI_REF_CYC, the clock in {slow_label} was {ratio:.2f} of the other's."
    if slow.cycles_source == "estimated":
        return "Estimated cycles cannot show a change of clock during the call."
    return "Without PAPI_REF_CYC, a change of clock cannot be ruled out."


def _format_non_user_time(gap: CycleTimeGap, slow_label: str) -> str:
    if measured := gap.measured:
        return (
            f"In {slow_label}, thread 0 spent {format_percent(measured.slow_kernel)} of the time "
            f"in the kernel and {format_percent(measured.slow_off_cpu)} off a CPU, where cycles "
            f"are not counted; at the other point, {format_percent(measured.fast_total)} in both "
            "together."
        )
    if gap.min_non_user_fraction:
        return (
            f"{'So' if gap.cycle_length_ratio else 'At the same clock,'} in {slow_label}, thread 0 "
            f"spent at least {gap.min_non_user_fraction:.0%} of the time outside user mode, in the "
            "kernel or asleep, where cycles are not counted."
        )
    return ""
