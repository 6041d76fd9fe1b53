"""The picture of miss rate against cache size. The knees of a curve are its working sets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.base.units import format_bytes
from layerprof.config.cache import LEVELS, Cache
from layerprof.render.graphs import scales, style
from layerprof.render.graphs.layout import FigureLayout
from layerprof.render.trace.labels import format_common_settings, list_distinguishing_settings
from layerprof.store.rows import CurveRow, ResultRow
from layerprof.store.run_data import TraceData

MIN_CACHE_BYTES = 1024


class MissCurve(NamedTuple):
    """One thread's `misses` in fully associative caches whose capacities are `lines`."""

    lines: np.ndarray
    misses: np.ndarray


def build_miss_rate_figure(data: TraceData, rows: Sequence[ResultRow]) -> FigureLayout:
    """Build a panel for each variant and setting in `rows`, with a curve per thread count."""
    cache, params = Cache.model_validate(data.run["cache"]), data.run["params"]
    assert cache.l1
    line_size = cache.l1.line
    titles = {
        row.point: ", ".join([row.impl, *settings])
        for row, settings in zip(rows, list_distinguishing_settings(rows, params), strict=True)
    }
    rows_by_title = group_by(rows, lambda row: titles[row.point])
    layout = FigureLayout(
        data,
        "Miss rate against cache size",
        format_common_settings(rows, params),
        panel_count=len(rows_by_title),
        max_columns=3,
        panel_height=1.9,
    )
    layout.notes.append(
        "Simulated, for one fully associative LRU cache on each core, so without conflicts and "
        "sharing. Each step down is a working set."
    )

    curves_by_point = {row.point: _read_curves(data, row.point) for row in rows}
    all_curves = [curve for curves in curves_by_point.values() for curve in curves]
    max_size = 4 * max(max(map(_find_last_knee, all_curves)) * line_size, cache.l1.size)
    sizes = np.concatenate(
        [*(curve.lines * line_size for curve in all_curves), [MIN_CACHE_BYTES, max_size]]
    )
    sizes = np.unique(sizes[(sizes >= MIN_CACHE_BYTES) & (sizes <= max_size)])
    miss_rates = {
        point: _sum_misses(curves, sizes // line_size) / data.count_accesses(point)
        for point, curves in curves_by_point.items()
    }
    max_rate = max(map(max, miss_rates.values()))
    thread_counts = sorted({row.omp_threads for row in rows})
    for panel, (title, panel_rows) in zip(layout.panels, rows_by_title.items(), strict=True):
        for row in panel_rows:
            line_style = style.get_line_style(
                thread_counts.index(row.omp_threads),
                marker="",
                drawstyle="steps-post",
                linewidth=1.8,
            )
            (line,) = panel.plot(sizes, miss_rates[row.point], **line_style)
            layout.legend.setdefault(fmt.format_count(row.omp_threads, "thread"), line)
        panel.set_title(fmt.format_literal(title))
        scales.set_linear_axis(panel, "y", [max_rate], _format_rate, padding=0.15)
        _set_cache_size_axis(panel, max_size, cache)
        if layout.is_in_first_column(panel):
            panel.set_ylabel("simulated misses per access")
    return layout


def _read_curves(data: TraceData, point: int) -> list[MissCurve]:
    rows_by_thread = group_by(data.get_rows(CurveRow, [point]), lambda row: row.thread)
    return [
        MissCurve(np.array([row.lines for row in rows]), np.array([row.misses for row in rows]))
        for rows in rows_by_thread.values()
    ]


def _find_last_knee(curve: MissCurve) -> int:
    """Return the capacity in lines beyond which at most 0.1% of the initial misses are saved."""
    return int(curve.lines[np.argmax(curve.misses - curve.misses[-1] <= curve.misses[0] / 1000)])


def _format_rate(fraction: float) -> str:
    return f"{100 * fraction:.3g}%"


def _sum_misses(curves: list[MissCurve], capacities: np.ndarray) -> np.ndarray:
    """Return the misses of all `curves` at each of `capacities`, which are in lines."""
    misses = [
        curve.misses[np.searchsorted(curve.lines, capacities, side="right") - 1] for curve in curves
    ]
    return np.asarray(np.sum(misses, axis=0))


def _set_cache_size_axis(panel: Axes, max_size: int, cache: Cache) -> None:
    """Set a logarithmic x axis up to `max_size` bytes, with a line at each level of `cache`."""
    panel.set_xscale("log")
    panel.set_xlim(MIN_CACHE_BYTES, max_size)
    step = 32 if max_size > 2**23 else 8
    ticks = [size for power in range(8) if (size := MIN_CACHE_BYTES * step**power) <= max_size]
    scales.set_ticks(panel.xaxis, ticks, map(format_bytes, ticks))
    panel.set_xlabel("cache size")
    for name in LEVELS:
        if (level := getattr(cache, name)) and MIN_CACHE_BYTES < level.size < max_size:
            panel.axvline(level.size, color=style.MUTED, linewidth=0.7, zorder=1)
            transform = panel.get_xaxis_transform()
            panel.text(1.1 * level.size, 1, name.upper(), transform=transform, va="top", size=8)
