"""Graphs of loss and accuracy against epochs."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from layerprof.base import formatting as fmt
from layerprof.render.graphs import style
from layerprof.render.graphs.graph import Graph
from layerprof.training.config import Config
from layerprof.training.epochs import Epoch

_SPLIT_LABELS = {"train": "training set, mean over the epoch", "test": "test set, after the epoch"}
_MAX_MARKERS = 25


def draw_curves(config: Config, history: Sequence[Epoch]) -> list[Graph]:
    """Return the loss graph and the accuracy graph for a non-empty `history`."""
    with style.use_style():
        return [_draw_curve(config, history, metric) for metric in ("loss", "accuracy")]


def _draw_curve(config: Config, history: Sequence[Epoch], metric: str) -> Graph:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    epochs = [row.epoch for row in history]
    for index, (split, label) in enumerate(_SPLIT_LABELS.items()):
        values = [getattr(row, f"{split}_{metric}") for row in history]
        if values[-1] is None:
            continue
        last = f"{values[-1]:.1%}" if metric == "accuracy" else f"{values[-1]:.3g}"
        spacing = -(-len(epochs) // _MAX_MARKERS)
        label = f"{label} (last: {last})"
        axes.plot(epochs, values, label=label, markevery=spacing, **style.get_line_style(index))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if metric == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(xmax=1))
        axes.set_ylabel("samples classified correctly")
    else:
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
        axes.set_ylabel(f"loss ({config.model.loss.replace('_', ' ')})")
    axes.set_xlabel("epoch")
    axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=2, fontsize=8)
    title = f"{fmt.format_literal(config.name)}: {metric}"
    figure.suptitle(title)
    axes.set_title(_format_caption(config), color=style.MUTED, fontsize=8)
    return style.render_figure(figure, f"training_{metric}", title)


def _format_caption(config: Config) -> str:
    return (
        f"{fmt.format_literal(config.model.name, 24)}, {config.dtype}, batch {config.batch}, "
        f"learning rate {config.learning_rate:g} ({config.schedule}), "
        f"momentum {config.momentum:g}, weight decay {config.weight_decay:g}"
    )
