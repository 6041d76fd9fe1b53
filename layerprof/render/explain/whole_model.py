"""Words the profile of a whole PyTorch model, with advice that its user can follow."""

import dataclasses

from layerprof.analysis.explain.whole_model.layers import LayerCause, LayerProfile, Seconds
from layerprof.analysis.explain.whole_model.profile import Advice, AdviceKind, ModelProfile
from layerprof.base.formatting import format_literal, format_percent, format_ratio
from layerprof.base.units import format_seconds
from layerprof.render.explain.dispatch import Context, render_finding
from layerprof.render.explain.explanation import Explanation
from layerprof.render.explain.items import Cause, Finding
from layerprof.render.explain.phrases import format_threads, join_lines
from layerprof.store.model_variants import CHANNELS_LAST, COMPILE, REFERENCE_VARIANT, TUNED

MAX_LISTED_LAYERS = 8
MAX_NAMED_LAYERS = 3
VARIANT_CODE = {
    CHANNELS_LAST: "model = model.to(memory_format=torch.channels_last)",
    COMPILE: "model = torch.compile(model)",
    TUNED: "model = layerprof.nn.convert(model, example)",
}
COMPILE_HINT = 'impl="compile" measures torch.compile, which merges small operators'
# For each cause: its label, what was observed, and the remedy.
CAUSE_TEXTS = {
    LayerCause.SERIAL: (
        "serial code",
        "One thread runs Python or a small operator while the others wait.",
        f"Use a larger batch, or one single-threaded process for each core. {COMPILE_HINT}.",
    ),
    LayerCause.IMBALANCE: (
        "imbalance",
        "Threads wait at the ends of parallel regions for the one that has the most work.",
        "Make the batch a multiple of the thread count, or use fewer threads.",
    ),
    LayerCause.FORK_JOIN: (
        "starting and ending parallel regions",
        "The operators' parallel regions are too short for what OpenMP takes to run them.",
        "Use a larger batch or fewer threads, and leave OMP_WAIT_POLICY unset or active.",
    ),
    LayerCause.BANDWIDTH: (
        "memory bandwidth",
        "These layers read their data nearly as fast as the machine can.",
        "Use a larger batch, which reads each weight once for more samples, or a smaller dtype: "
        "bfloat16 halves the bytes, and int8 weights quarter them.",
    ),
    LayerCause.SHARED_CORES: (
        "shared cores",
        "The machine's own peak FLOP/s does not scale either, as with two threads on one core.",
        "Give each thread a physical core that nothing else uses, or use fewer threads.",
    ),
    LayerCause.EXTRA_INSTRUCTIONS: (
        "extra instructions",
        "The threads together execute more instructions than one does, as when each of them "
        "packs the same data.",
        "Use a larger batch, or one single-threaded process for each core.",
    ),
    LayerCause.ARITHMETIC: (
        "arithmetic",
        "These layers multiply nearly as fast as the machine can.",
        "Only less arithmetic helps much: a smaller input, int8, or bfloat16 on a processor that "
        "has instructions for it.",
    ),
    LayerCause.SHORT_CALLS: (
        "short calls",
        "Python and operators of a few microseconds take this time.",
        f"Use a larger batch. {COMPILE_HINT}.",
    ),
    LayerCause.UNEXPLAINED: (
        "unexplained",
        "The threads work longer in total than one thread does, with no wait that OpenMP shows.",
        'counters="auto" shows whether they execute more instructions or miss more often.',
    ),
}
ROOF_REMEDIES = {
    "memory": CAUSE_TEXTS[LayerCause.BANDWIDTH][2],
    "compute": CAUSE_TEXTS[LayerCause.ARITHMETIC][2],
    None: "Neither peak limits the whole model. `results.layers` has the roof of each layer.",
}


def format_interval(seconds: Seconds) -> str:
    """Format `seconds` with its interval, as in "2.1 ms (1.8 ms to 2.5 ms)"."""
    value, low, high = map(format_seconds, seconds)
    return f"{value} ({low} to {high})" if seconds.low < seconds.high else value


def format_headline(model: ModelProfile) -> str:
    reference, lost_time = model.reference, model.lost_time
    text = f"A pass takes {format_seconds(reference.ET)} at {format_threads(reference.omp_threads)}"
    if not (model.single and lost_time):
        return text
    text += f", a speedup of {model.single.ET / reference.ET:.2f}"
    if lost_time.value <= 0:
        return text
    return f"{text}, and loses {format_interval(lost_time)} against ideal scaling"


def render_action(advice: Advice) -> Cause:
    seconds, reference, point = (
        format_interval(advice.seconds),
        advice.reference,
        advice.faster_point,
    )
    if isinstance(advice.kind, LayerCause):
        name, observation, remedy = CAUSE_TEXTS[advice.kind]
        label = f"{name}: {seconds} {'lost' if advice.is_scaling_loss else 'of the pass'}"
        parts = (
            f"{format_literal(layer.row.name, 48)} {format_seconds(time)}"
            for layer, time in advice.layers[:MAX_NAMED_LAYERS]
            if time > 0
        )
        evidence = f"Most in {', '.join(parts)}. {observation}"
    else:
        assert point
        threads = format_threads(point.omp_threads)
        is_variant = advice.kind is AdviceKind.VARIANT
        label = f"saves {seconds}" if is_variant else f"{threads} saves {seconds}"
        evidence = (
            f"Measured: {format_seconds(point.ET)} at {threads}, "
            f"{format_ratio(reference.ET / point.ET)} as fast."
        )
        if is_variant:
            is_checked = point.result_check == "passed"
            evidence += " Its output agrees." if is_checked else " Its output was not checked."
        steps = [VARIANT_CODE[point.impl]] if is_variant else []
        if point.omp_threads != reference.omp_threads:
            steps.append(f"torch.set_num_threads({point.omp_threads})")
        remedy = "; ".join(steps)
    name, row = advice.kind.name.lower(), point or reference
    return Cause(name, label, "", None, evidence, remedy, "", row.impl, row.omp_threads)


def apply_model_advice(explanation: Explanation, model: ModelProfile, count: int) -> Explanation:
    """Return `explanation` with advice on the model, in place of the causes that suit kernels."""
    causes = (advice for advice in model.advice if isinstance(advice.kind, LayerCause))
    main_cause = next(map(render_action, causes), None)
    unprofiled = Cause("unprofiled", "not profiled by layer", "", None, "", "", "", "", 0)
    return dataclasses.replace(
        explanation,
        summary=[
            dataclasses.replace(
                row, cause=main_cause if row.impl == REFERENCE_VARIANT else unprofiled
            )
            if row.ET
            else row
            for row in explanation.summary
        ],
        actions=[*explanation.actions, *map(render_action, model.advice)][:count],
        findings=[
            dataclasses.replace(finding, remedy=ROOF_REMEDIES[finding.data["bound"]])
            if finding.kind == "roofline"
            else finding
            for finding in explanation.findings
        ],
    )


@render_finding.register
def _render_model(model: ModelProfile, _: Context) -> Finding:
    lines = list(map(_format_layer_line, model.layers[:MAX_LISTED_LAYERS]))
    if others := model.layers[MAX_LISTED_LAYERS:]:
        lines.append(f"The other {len(others)}: {format_percent(sum(o.fraction for o in others))}.")
    remedy = "No layer was measured; the point's note says why."
    if model.layers:
        name, seconds = model.find_costliest_type()
        verb = "loses" if model.single else "takes"
        remedy = f"By type, {format_literal(name)} {verb} the most: {format_seconds(seconds)}."
    lost_time = model.lost_time
    data = {
        "threads": model.reference.omp_threads,
        "lost_time": lost_time and lost_time.value,
        "covered": sum(layer.fraction for layer in model.layers),
        "gain": model.reference.ET / min(point.ET for point in model.points),
        "layers": model.to_records(),
    }
    return Finding("model", format_headline(model), join_lines(lines), remedy, data)


@render_finding.register
def _render_advice(advice: Advice, _: Context) -> Finding:
    action = render_action(advice)
    data = {
        "cause": action.name,
        "seconds": advice.seconds.value,
        "seconds_low": advice.seconds.low,
        "seconds_high": advice.seconds.high,
        "layers": [layer.row.name for layer, _ in advice.layers[:MAX_LISTED_LAYERS]],
    }
    title = f"{action.impl} {action.label}" if advice.kind is AdviceKind.VARIANT else action.label
    return Finding("advice", title, action.evidence, action.remedy, data)


def _format_layer_line(layer: LayerProfile) -> str:
    parts = [f"{format_seconds(layer.time.value)} ({format_percent(layer.fraction)})"]
    if layer.speedup and layer.lost_time:
        parts += [f"speedup {layer.speedup:.2f}", f"loses {format_interval(layer.lost_time)}"]
    if position := layer.measured.locate_roof():
        parts.append(f"{format_percent(position[1])} of the {position[0]} roof")
    return f"{format_literal(layer.row.name)}: {', '.join(parts)}; {layer.cause}."
