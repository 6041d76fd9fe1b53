"""`layerprof.trace`."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from layerprof.api.driver import RunSpec, Strategy, list_missing_points, run_strategy, store_results
from layerprof.api.planning import build_plan
from layerprof.base import limits
from layerprof.base.errors import InputError
from layerprof.base.progress import Progress
from layerprof.config.sweep import load_sweep
from layerprof.config.trace import TraceOptions, parse_color, parse_window
from layerprof.plan.plan import Plan
from layerprof.render import report
from layerprof.render.graphs import Graphs, draw_graphs, replace_graphs
from layerprof.render.trace.pictures import draw_pictures
from layerprof.render.trace.summary import build_findings_table, summarize_trace
from layerprof.store import columns, layouts
from layerprof.store.reader import read_results, read_trace
from layerprof.store.writer import RunWriter, read_previous_run
from layerprof.sweep.hardware import Hardware
from layerprof.sweep.metadata import build_redactor, compute_fingerprint
from layerprof.sweep.pipeline import trace_points


@dataclasses.dataclass(repr=False, eq=False)
class Trace:
    """The result of `layerprof.trace`. It prints as a table of each point's main tensors."""

    name: str
    df: pd.DataFrame  # trace.csv: a row for each point, thread and tensor
    findings: pd.DataFrame  # a row for each race, false sharing or note: its point, kind and text
    pictures: Graphs
    text: str
    directory: Path
    report: Path | None  # the updated report, if the directory has a sweep of the same code

    @property
    def failed(self) -> bool:
        """Whether any point has a race or a stray write, crashed or timed out."""
        return not self.findings["status"].isin(("ok", "skipped")).all()

    def __repr__(self) -> str:
        return f"{self.text}\n{self.pictures.note}".rstrip()

    def _ipython_display_(self) -> None:
        print(self.text)
        self.pictures._ipython_display_()


def trace(
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    out: str | Path = ".",
    window: str | Sequence[float] | None = None,
    color: str | None = None,
    progress: bool = True,
    **keys: Any,
) -> Trace:
    """Trace every memory access of one call of each point.

    Writes out/results/NAME/trace.csv, and pictures in out/plots/NAME/memory/. `config` and `keys`
    are as for `run`. `window` is the range of accesses in the close-up picture, as (start, stop) or
    "50M:50.2M". `color` selects whether accesses are colored by "thread" or by "miss".
    """
    plan = plan_trace(config, TraceOptions(parse_window(window), parse_color(color)), **keys)
    return run_strategy(TraceStrategy(plan, Path(out).expanduser()), progress)[0]


def plan_trace(
    config: str | Path | Mapping[str, Any] | None, options: TraceOptions, /, **keys: Any
) -> Plan:
    """Return the plan of a trace. Raises InputError."""
    sweep, config_directory = load_sweep(config, **keys)
    if max(sweep.threads or [1]) > limits.SIMULATED_THREADS:
        raise InputError(
            f"threads = {sweep.threads} is not valid; a trace supports at most "
            f"{limits.SIMULATED_THREADS}"
        )
    if reserved := sorted(set(sweep.params) & set(columns.TRACE)):
        raise InputError(f"params: {reserved[0]!r} is a column of trace.csv; choose another name")
    allow_unused_params = "impl" in keys and "params" not in keys
    return build_plan(sweep, config_directory, options, allow_unused_params)


class TraceStrategy(Strategy[Trace]):
    """Traces every point, beside any sweep that the results directory holds."""

    is_resumable = True

    def __init__(self, plan: Plan, output_directory: Path) -> None:
        self.plan, self._plot_directory = plan, output_directory / "plots" / plan.config.name
        results_directory = output_directory / "results" / plan.config.name
        super().__init__(RunSpec(plan, results_directory, self._plot_directory))

    def find_hardware(self) -> Hardware:
        return Hardware()

    def open_writer(self, spec: RunSpec, metadata: dict[str, Any]) -> RunWriter:
        plan = self.plan
        assert plan.trace
        metadata = metadata | {
            "problem_params": plan.problem_params,
            "trace": plan.trace._asdict(),
            "sweep": metadata["fingerprint"],  # that of the sweep that this trace belongs to
            "fingerprint": f"{metadata['fingerprint']} {plan.trace}",
        }
        return RunWriter(spec.results_directory, metadata, build_redactor(plan), layouts.TRACE)

    def measure(self, writers: Sequence[RunWriter], hardware: Hardware, progress: Progress) -> None:
        (writer,) = writers
        points = list_missing_points(self.plan, writer)
        store_results(trace_points(self.plan, points, progress), writer)

    def finalize_tables(self, writer: RunWriter) -> None:
        """A trace has no derived columns."""

    def publish(self, writer: RunWriter) -> Trace:
        data = read_trace(writer.directory)
        data.run = writer.run
        pictures, findings = draw_pictures(data), build_findings_table(data)
        for directory in (self._plot_directory, writer.directory):
            replace_graphs(directory / layouts.MEMORY_DIRECTORY, pictures)
        writer.run["findings"] = (
            findings.astype(object).where(findings.notna(), None).to_dict("records")
        )
        report_path = self._link_to_sweep(writer)
        text = summarize_trace(data)
        name = self.plan.config.name
        return Trace(name, data.table, findings, pictures, text, writer.directory, report_path)

    def _link_to_sweep(self, writer: RunWriter) -> Path | None:
        """Add the trace to the report of a sweep of the same code, and return that report."""
        sweep_metadata = read_previous_run(writer.directory)
        if not self._matches_sweep(sweep_metadata):
            return None
        writer.run["sweep"] = sweep_metadata["fingerprint"]
        writer.save_run()
        if not sweep_metadata.get("finished"):
            return None
        results, path = read_results(writer.directory), writer.directory / "report.html"
        report.write_report(results, draw_graphs(results), path)
        return path

    def _matches_sweep(self, sweep_metadata: dict[str, Any]) -> bool:
        """A trace of only some of a sweep's variants or thread counts still belongs to it."""
        try:
            axes = {key: sweep_metadata["config"][key] for key in ("impl", "threads")}
            plan = dataclasses.replace(self.plan, config=self.plan.config.model_copy(update=axes))
            return str(sweep_metadata["fingerprint"]).startswith(compute_fingerprint(plan))
        except (LookupError, TypeError):
            return False
