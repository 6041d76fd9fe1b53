"""Words the scaling of a variant over threads and over MPI ranks."""

from layerprof.analysis.explain.causes import CauseKind, Cost
from layerprof.analysis.explain.ranks import RankLoss, RankScaling, RankScalingLoss
from layerprof.analysis.explain.scaling import Scaling, SpeedupLoss
from layerprof.base.formatting import format_count
from layerprof.base.sequences import select_evenly
from layerprof.base.units import format_seconds
from layerprof.render.explain.causes import (
    CAUSE_DESCRIPTIONS,
    CauseDescription,
    describe_cost,
    get_cause_label,
)
from layerprof.render.explain.dispatch import (
    Context,
    Description,
    describe_evidence,
    render_finding,
)
from layerprof.render.explain.items import Finding
from layerprof.render.explain.phrases import (
    RUN_WHEN_IDLE,
    format_location,
    format_series,
    format_signed_sum,
    format_threads,
    join_lines,
)

MAX_LISTED_THREAD_COUNTS = 3
MIN_LISTED_LOSS = 0.015
MAX_ROUNDING_ERROR = 0.02

RANK_LOSS_DESCRIPTIONS = {
    RankLoss.MPI_WAITING: CAUSE_DESCRIPTIONS[CauseKind.MPI_WAITING],
    RankLoss.MPI: CauseDescription(
        "time that every rank spends in MPI",
        "Send fewer and larger messages. In a short run this is mostly MPI_Init.",
    ),
    RankLoss.OUTSIDE_MPI: CauseDescription(
        "more time outside MPI",
        "Run as many one-rank copies at the same time. If they slow each other as much, they "
        "compete for the machine. If not, every rank repeats some work.",
    ),
}


@render_finding.register
def _render_scaling(scaling: Scaling, _: Context) -> Finding:
    best_count, limiting_count = scaling.series.best.omp_threads, scaling.limiting_loss.thread_count
    efficiency = scaling.speedup / best_count
    lines = [
        f"Highest speedup: {scaling.speedup:.2f} at {format_threads(best_count)}, an efficiency of "
        f"{efficiency:.0%}. {_format_saturation(scaling)}"
    ]
    if scaling.is_disturbed:
        lines.append("Other processes disturbed its times, so the loss is not split into causes.")
    else:
        listed = [scaling.limiting_loss, *select_evenly(scaling.losses, MAX_LISTED_THREAD_COUNTS)]
        lines += [_format_loss(loss) for loss in scaling.losses if loss in listed]
    lines += [_format_cause(cost, limiting_count) for cost in scaling.causes]
    if count := scaling.ic_plateau_thread_count:
        lines.append(
            f"Thread 0's IC stops falling at {count} threads. Further threads take none of its "
            f"work, as when the parallel loop has only {count} iterations."
        )
    main_cause = scaling.causes[0].kind.value if scaling.causes else None
    saturation_count = scaling.saturation_thread_count
    data = {
        "impl": scaling.series.impl,
        "speedup": scaling.speedup,
        "threads": best_count,
        "efficiency": efficiency,
        "ends_at": saturation_count
        if saturation_count < max(scaling.series.fitting.points)
        else None,
        "diagnosed_threads": limiting_count,
        "bottleneck": main_cause,
        "cause": main_cause,
        "disturbed": scaling.is_disturbed,
        "lost": [
            {
                "threads": loss.thread_count,
                "total": loss.total,
                "parts": {kind.value: part for kind, part in loss.parts.items()},
            }
            for loss in scaling.losses
        ],
    }
    title, remedy = _format_title(scaling), _choose_remedy(scaling)
    return Finding("scaling", title, join_lines(lines), remedy, data)


def _format_title(scaling: Scaling) -> str:
    best_count, limiting_count = scaling.series.best.omp_threads, scaling.limiting_loss.thread_count
    has_gain = scaling.saturation_thread_count > 1
    title = f"{format_series(scaling.series)} "
    if has_gain:
        title += f"reaches a speedup of {scaling.speedup:.2f} at {format_threads(best_count)}"
    else:
        title += "gains nothing clear from threads"
    if not scaling.causes:
        return title
    kind = scaling.causes[0].kind
    label = "what is unexplained" if kind is CauseKind.UNEXPLAINED else get_cause_label(kind)
    if has_gain and best_count == limiting_count:
        return f"{title}, and loses most to {label}"
    return f"{title}; at {format_threads(limiting_count)} it loses most to {label}"


def _format_saturation(scaling: Scaling) -> str:
    count = scaling.saturation_thread_count
    if count < max(scaling.series.fitting.points):
        return f"Speedup ends at {format_threads(count)}: larger teams are not clearly faster."
    limit = "were tried" if count == max(scaling.series.points) else "fit the CPUs"
    return f"It is still rising at the most threads that {limit}."


def _format_loss(loss: SpeedupLoss) -> str:
    text = f"At {format_threads(loss.thread_count)}, speedup {loss.speedup:.2f}"
    if (total := round(loss.total, 2)) <= 0:
        return f"{text}: nothing is lost."
    terms = {
        get_cause_label(kind): round(part, 2)
        for kind, part in sorted(loss.parts.items(), key=lambda item: -item[1])
        if abs(part) >= MIN_LISTED_LOSS
    }
    # The rounding error goes to the largest part, so that the printed numbers add up too.
    remainder = round(total - sum(terms.values()), 2)
    label = next(iter(terms)) if terms and abs(remainder) <= MAX_ROUNDING_ERROR else "small parts"
    terms[label] = terms.get(label, 0) + remainder
    return f"{text}; lost {total:.2f} = {format_signed_sum(terms)}."


def _format_cause(cost: Cost, thread_count: int) -> str:
    label, location = get_cause_label(cost.kind), format_location(cost.location)
    return (
        f"{label[0].upper()}{label[1:]} on {format_threads(thread_count)}"
        f"{f', at {location}' if location else ''}: {describe_cost(cost).text}"
    )


def _choose_remedy(scaling: Scaling) -> str:
    if scaling.causes:
        return describe_cost(scaling.causes[0]).remedy
    if scaling.is_disturbed:
        return RUN_WHEN_IDLE
    if scaling.scales_well:
        threads = format_threads(scaling.limiting_loss.thread_count)
        return f"It scales well to {threads}. To gain more, make one thread's work cheaper."
    return "The loss is within the times' intervals. Raise `budget`, and run on an idle machine."


@render_finding.register
def _render_rank_scaling(scaling: RankScaling, _: Context) -> Finding:
    ranks = format_count(scaling.rank_count, "rank")
    title = f"{scaling.impl} reaches a speedup of {scaling.speedup:.2f} on {ranks}"
    remedy = "It scales well. To gain more, make one rank's work cheaper."
    if not scaling.scales_well:
        main_loss = max(scaling.losses, key=scaling.losses.__getitem__)
        label, remedy = RANK_LOSS_DESCRIPTIONS[main_loss][:2]
        title += f", and loses most to {label}"
    data = {
        "impl": scaling.impl,
        "ranks": scaling.rank_count,
        "speedup": scaling.speedup,
        "parts": {loss.value: part for loss, part in scaling.losses.items()},
    }
    return Finding("ranks", title, join_lines(_format_rank_losses(scaling)), remedy, data)


@describe_evidence.register
def _describe_rank_scaling_loss(evidence: RankScalingLoss) -> Description:
    text = " ".join(_format_rank_losses(evidence.scaling))
    return Description(text, RANK_LOSS_DESCRIPTIONS[evidence.loss].remedy)


def _format_rank_losses(scaling: RankScaling) -> list[str]:
    ranked = sorted(scaling.losses.items(), key=lambda item: -item[1])
    terms = format_signed_sum({RANK_LOSS_DESCRIPTIONS[loss].label: part for loss, part in ranked})
    seconds = scaling.mpi_seconds
    longest, shortest = max(seconds), min(seconds)
    return [
        f"With {format_threads(scaling.threads_per_rank)} each, it loses "
        f"{scaling.rank_count - scaling.speedup:.2f} = {terms}.",
        f"Rank {seconds.index(longest)} is inside MPI for {format_seconds(longest)}, and rank "
        f"{seconds.index(shortest)} for {format_seconds(shortest)}.",
    ]
