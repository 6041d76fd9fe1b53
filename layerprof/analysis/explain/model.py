"""Summarizes a PyTorch model by layer: time, scaling, roof, and the gain from other variants."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.roofline import Roof
from layerprof.analysis.ratios import get_time_interval
from layerprof.base.sequences import group_by
from layerprof.store.cases import find_varying_columns, is_fitting
from layerprof.store.rows import ResultRow, TimedRow
from layerprof.store.run_data import RunData

TORCH_VARIANT = "torch"  # the model's unmodified layer
FIXED_SETTINGS = ("wait_policy", "bind", "caches")  # only their first value is summarized


@dataclass(frozen=True)
class LayerTimes:
    """One distinct layer. Its fields are the columns of `results.layers`.

    Times are in seconds, for all of the layer's calls in one pass. A value that depends on a
    failed point is None.
    """

    layer: int | None  # None for the entire model
    name: str  # of its first call
    type: str
    shapes: str
    calls: int
    forward: float | None
    backward: float | None  # also None if it has no backward pass
    time: float | None
    speedup: float | None  # over one thread
    roof: str | None  # a value of Roof
    share_of_roof: float | None
    best: tuple[str, ...]  # the variants that are significantly faster in some function
    best_time: float | None  # with the fastest variant of each function


@dataclass(frozen=True)
class ModelSummary(FindingData):
    """The layers of a model at one thread count."""

    threads: int
    layers: list[LayerTimes]  # in the model's order
    full_model: LayerTimes | None
    uncaptured_calls: list[str]  # that belong to no layer

    @property
    def time(self) -> float:
        """The sum over the layers that have a time."""
        return sum(layer.time or 0 for layer in self.layers)

    @property
    def untimed_layers(self) -> list[LayerTimes]:
        return [layer for layer in self.layers if layer.time is None]

    @property
    def covered(self) -> float | None:
        """The layers' time over the entire model's."""
        model = self.full_model
        return self.time / model.time if model and model.time else None

    def compute_time_fraction(self, layer: LayerTimes) -> float | None:
        """Return the layer's fraction of the time of all layers."""
        return layer.time and layer.time / self.time

    def estimate_gain(self, layers: Sequence[LayerTimes]) -> float:
        """Estimate the model's speedup if `layers` used their best variants.

        The time that the layers do not cover is assumed not to change.
        """
        saved = sum((layer.time or 0) - (layer.best_time or 0) for layer in layers)
        total = self.time / min(1, self.covered or 1)
        return total / (total - saved)

    def to_records(self) -> list[dict[str, Any]]:
        """Return the rows of `results.layers`."""
        return [
            asdict(layer) | {"share": self.compute_time_fraction(layer)} for layer in self.layers
        ]


def summarize_model(data: RunData) -> ModelSummary | None:
    """Summarize the model at the highest thread count that fits the CPUs.

    Returns None unless the run is of a PyTorch model, and at least one layer has a time.
    """
    if not any(subject.is_torch_model for subject in data.subjects):
        return None
    rows = sorted(data.get_rows(ResultRow), key=lambda row: row.point)
    rows = [row for row in rows if not find_varying_columns([rows[0], row], FIXED_SETTINGS)]
    thread_counts = [r.omp_threads for r in rows if r.impl == TORCH_VARIANT and is_fitting(r)]
    config = data.run.get("config", {})
    # A results.csv without its run.json does not describe the layers.
    if not thread_counts or not (module := config.get("module")):
        return None
    thread_count, rows_by_layer = max(thread_counts), group_by(rows, lambda row: row.layer)
    swept_functions = set(config["function"])
    if config["function"] != ["activate"]:
        swept_functions.add("backward")

    def summarize_layer(number: int | None, record: Mapping[str, Any]) -> LayerTimes:
        functions = [name for name in record["functions"] if name in swept_functions]
        timed = list(filter(is_fitting, rows_by_layer.get(number, [])))
        return _build_layer_times(number, record, functions, timed, thread_count)

    layers = [
        summarize_layer(number, record)
        for number, record in enumerate(module["layers"])
        if ("all" in config["layer"] or number in config["layer"])
        and swept_functions & set(record["functions"])
        # A sweep of a user's workloads omits the layers that they do not match.
        and (number in rows_by_layer or not data.run.get("finished", True))
    ]
    # The model's backward pass computes both gradients, so the layers must have both or neither.
    is_comparable = ("calc_grads" in swept_functions) == ("fix_weights" in swept_functions)
    has_full_model = is_comparable and None in rows_by_layer
    full_model = summarize_layer(None, module["whole"]) if has_full_model else None
    summary = ModelSummary(thread_count, layers, full_model, module["left_out"])
    return summary if summary.time else None


def _build_layer_times(
    number: int | None,
    record: Mapping[str, Any],
    functions: list[str],
    rows: list[TimedRow],
    thread_count: int,
) -> LayerTimes:
    call_count = len(record["names"])

    def select_torch_rows(count: int) -> dict[str | None, TimedRow]:
        return {r.function: r for r in rows if (r.impl, r.omp_threads) == (TORCH_VARIANT, count)}

    def sum_seconds(
        by_function: Mapping[str | None, TimedRow], names: Sequence[str] = functions
    ) -> float | None:
        is_complete = names and all(name in by_function for name in names)
        return call_count * sum(by_function[name].ET for name in names) if is_complete else None

    torch_rows = select_torch_rows(thread_count)
    best_rows = dict(torch_rows)
    for row in sorted(rows, key=lambda row: -row.ET):
        reference = torch_rows.get(row.function) if row.omp_threads == thread_count else None
        if reference and get_time_interval(row)[1] < get_time_interval(reference)[0]:
            best_rows[row.function] = row
    seconds, single_thread_seconds = sum_seconds(torch_rows), sum_seconds(select_torch_rows(1))
    roof, roof_fraction, speedup = None, None, None
    if seconds and number is not None:
        roof, roof_fraction = _find_roof(list(torch_rows.values()))
    if seconds and single_thread_seconds and thread_count > 1:
        speedup = single_thread_seconds / seconds
    return LayerTimes(
        layer=number,
        name=record["names"][0] or record["type"],
        type=record["type"],
        shapes=record["shapes"],
        calls=call_count,
        forward=sum_seconds(torch_rows, ["activate"]),
        backward=sum_seconds(torch_rows, [name for name in functions if name != "activate"]),
        time=seconds,
        speedup=speedup,
        roof=roof,
        share_of_roof=roof_fraction,
        best=tuple(sorted({row.impl for row in best_rows.values() if seconds} - {TORCH_VARIANT})),
        best_time=sum_seconds(best_rows),
    )


def _find_roof(rows: Sequence[TimedRow]) -> tuple[str | None, float | None]:
    """Return the limiting roof, and the time that the peaks allow over the measured time."""
    memory_seconds, compute_seconds = [], []
    for row in rows:
        if not row.peak_bandwidth or (row.flops and not row.peak_flops):
            return None, None
        memory_seconds.append((row.bytes or 0) / row.peak_bandwidth)
        compute_seconds.append(row.flops / row.peak_flops if row.flops and row.peak_flops else 0)
    min_seconds = sum(max(pair) for pair in zip(memory_seconds, compute_seconds, strict=True))
    roof = Roof.COMPUTE if sum(compute_seconds) > sum(memory_seconds) else Roof.MEMORY
    return roof.value, min_seconds / sum(row.ET for row in rows)
