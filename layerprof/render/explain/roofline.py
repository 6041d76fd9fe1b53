"""Words the roofline of a case."""

from typing import Any

from layerprof.analysis.explain.causes import CauseKind
from layerprof.analysis.explain.results_index import require_value
from layerprof.analysis.explain.roofline import Roof, Roofline, RoofPosition
from layerprof.base.formatting import format_percent
from layerprof.base.units import format_quantity
from layerprof.render.explain.causes import get_cause_remedy
from layerprof.render.explain.dispatch import Context, render_finding
from layerprof.render.explain.items import Finding
from layerprof.render.explain.phrases import join_lines

RATE_UNITS = {"items_per_s": " iterations/s", "flops_per_s": "FLOP/s", "bytes_per_s": "B/s"}
REMEDY_BY_BOUND = {
    Roof.MEMORY: get_cause_remedy(CauseKind.BANDWIDTH),
    Roof.COMPUTE: get_cause_remedy(CauseKind.ARITHMETIC),
    None: "Neither peak is the limit yet. Each variant's causes say what is.",
}


@render_finding.register
def _render_roofline(roofline: Roofline, context: Context) -> Finding:
    best = roofline.positions[0]
    title = f"{context.format_label(best.row)} {_format_verdict(best)}"
    remedy = REMEDY_BY_BOUND[best.bound]
    if best.bound is Roof.COMPUTE and best.has_wider_roof:
        title, remedy = f"{title} with {best.row.isa}", get_cause_remedy(CauseKind.NARROW_VECTORS)
    lines = [
        _format_roofs(best),
        *(f"{context.format_label(p.row)}: {_format_rates(p)}." for p in roofline.positions),
    ]
    if any(position.is_above_roof for position in roofline.positions):
        lines.append(
            "Above 100%, the code moves or computes less than the problem states, its data stays "
            "in a faster cache, or the machine was slower when its peak was measured."
        )
    points = [_build_record(position, context) for position in roofline.positions]
    data = {"bound": points[0]["bound"], "intensity": best.row.intensity, "points": points}
    return Finding("roofline", title, join_lines(lines), remedy, data)


def _build_record(position: RoofPosition, context: Context) -> dict[str, Any]:
    return {
        "point": context.format_name(position.row),
        **{column: position.row.get_value(column) for column in RATE_UNITS},
        "roof": position.roof and position.roof.value,
        "share_of_roof": position.fraction,
        "share_of_widest_peak": position.widest_fraction,
        "bound": position.bound and position.bound.value,
    }


def _format_rate(value: float, unit: str) -> str:
    """Attach `unit` to the quantity's SI prefix, as in `3 GB/s`, or else separate it by a space."""
    text = format_quantity(value)
    return text + unit if text[-1].isalpha() else f"{text} {unit.strip()}"


def _format_verdict(position: RoofPosition) -> str:
    if position.bound:
        return f"is {position.bound}-bound"
    if not position.fraction:
        item_rate = require_value(position.row.items_per_s)
        return f"does {_format_rate(item_rate, RATE_UNITS['items_per_s'])}"
    bounds = "neither memory- nor compute-bound" if position.row.flops else "not memory-bound"
    return f"is {bounds}: it reaches {format_percent(position.fraction)} of its roof"


def _format_roofs(position: RoofPosition) -> str:
    row, isa_peak = position.row, position.isa_peak_flops
    if not row.peak_bandwidth:
        return ""
    bandwidth = _format_rate(row.peak_bandwidth, "B/s")
    text = f"On as many threads, the machine reads data of this size at {bandwidth}"
    if not (row.peak_flops and isa_peak and row.intensity):
        return f"{text}. The problem states no FLOPs, so it has no compute roof."
    peak = _format_rate(isa_peak, "FLOP/s")
    if position.has_wider_roof:
        widest_peak = _format_rate(row.peak_flops, "FLOP/s")
        peak += f" with {row.isa} ({widest_peak} with its widest vectors)"
    ridge = isa_peak / row.peak_bandwidth
    return (
        f"The problem needs {row.intensity:.3g} FLOP per byte. {text} and peaks at {peak}, which "
        f"balance at {ridge:.3g}. So its roof is "
        f"{'memory' if row.intensity < ridge else 'arithmetic'}."
    )


def _format_rates(position: RoofPosition) -> str:
    row = position.row
    parts = [
        _format_rate(rate, unit)
        for column, unit in RATE_UNITS.items()
        if (rate := row.get_value(column))
    ]
    if position.fraction:
        parts.append(f"{format_percent(position.fraction)} of the {position.roof} roof")
    if position.roof is Roof.COMPUTE and position.has_wider_roof and position.widest_fraction:
        parts[-1] += f" of {row.isa} and {format_percent(position.widest_fraction)} of the widest"
    return ", ".join(parts)
