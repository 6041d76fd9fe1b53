"""Subtitles and footnotes of graphs: the sources of their numbers, and what they omit."""

import re
from collections.abc import Iterable, Sequence

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.store import columns, formulas
from layerprof.store.cases import (
    Case,
    describe_row,
    find_varying_columns,
    get_projected_range,
)
from layerprof.store.rows import ResultRow
from layerprof.store.run_data import RunData, TraceData

SOURCE_LABELS = {
    "papi": "Hardware counters (PAPI)",
    "perf_event": "Hardware counters (perf_event)",
    "translated": "Counted by binary translation",
    "valgrind": "Counted by Valgrind",
    "blocks": "Counted by basic block",
}
UNKNOWN_SOURCE_LABEL = "Source not recorded"


class Provenance:
    """The sources of the columns `names` in `rows`."""

    def __init__(self, data: RunData, rows: Iterable[ResultRow], names: Iterable[str]) -> None:
        points = [row.point for row in rows]
        self._metrics = data.metrics
        self._sources = {name: data.get_sources(name, points) for name in names}

    def format_heading(self, name: str, heading: str = "") -> str:
        """Return `heading` or `name`, with a flag such as "(simulated)" if it was not measured."""
        flags = [source for source in self._sources[name] if source in columns.NOT_MEASURED]
        return fmt.format_literal(heading or name, 36) + (f" ({', '.join(flags)})" if flags else "")

    def format_note(self) -> str:
        """Return a footnote with the sources that `format_heading` does not flag."""
        names_by_label: dict[str, list[str]] = {}
        for name in self._sources:
            for label in self._list_source_labels(name):
                names_by_label.setdefault(label, []).append(name)
        return " ".join(
            f"{label}: {fmt.format_list(names)}." for label, names in names_by_label.items()
        )

    def _list_source_labels(self, name: str) -> list[str]:
        inputs = map(columns.RESULTS.get, formulas.find_input_columns(name, self._metrics))
        if all(column and not column.source for column in inputs):
            return ["Measured"]
        if not self._sources[name]:
            return [UNKNOWN_SOURCE_LABEL]
        return [
            SOURCE_LABELS.get(source, source)
            for source in self._sources[name]
            if source not in columns.NOT_MEASURED
        ]


def format_variant(impl: str) -> str:
    """Return a variant's name as one printable line of limited length."""
    return fmt.format_literal(impl, 32)


def format_processor(rows: Sequence[ResultRow]) -> str:
    """Return what all `rows` ran on: their thread count, or the name of their GPU."""
    if rows[0].subject.runs_on_gpu:
        return fmt.format_literal(rows[0].device_name or "GPU", 40)
    suffix = " (oversubscribed)" if any(row.oversubscribed for row in rows) else ""
    return fmt.format_count(rows[0].omp_threads, "thread") + suffix


def format_case_subtitle(case: Case) -> str:
    """Return the title of `case`, and its thread count if it has only one."""
    parts = [case.title, format_processor(case.timed) if len(case.threads) == 1 else ""]
    return ", ".join(filter(None, parts))


def format_common_subtitle(cases: Sequence[Case]) -> str:
    """Return the values that all `cases` have in common, and the number of cases."""
    first_rows, names = [case.rows[0] for case in cases], cases[0].problem_columns
    varying_names = find_varying_columns(first_rows, names)
    common = describe_row(first_rows[0], (name for name in names if name not in varying_names))
    return "; ".join(filter(None, [common, fmt.format_count(len(cases), "case")]))


def format_failures(rows: Iterable[ResultRow]) -> str:
    """Return a footnote on the `rows` whose status is not ok, or "" if there are none."""
    groups = group_by(
        (row for row in rows if row.status != "ok"), lambda row: (row.impl, row.status)
    )
    texts = (
        f"{_format_point(group[0])} ({status})"
        if len(group) == 1
        else f"{len(group):,} points of {format_variant(impl)} ({status})"
        for (impl, status), group in groups.items()
    )
    return f"Not drawn: {fmt.format_list(texts)}." if groups else ""


def _format_point(row: ResultRow) -> str:
    if row.subject.runs_on_gpu:
        return f"{format_variant(row.impl)} on the GPU"
    return f"{format_variant(row.impl)} at {fmt.format_count(row.omp_threads, 'thread')}"


def format_missing_values(rows: Sequence[ResultRow], names: Iterable[str]) -> str:
    """Return a footnote on the columns `names` that are empty in `rows`."""
    empty_cells = [(name, row) for name in names for row in rows if row.get_value(name) is None]
    if not empty_cells:
        return ""
    variants = fmt.format_list(format_variant(row.impl) for _, row in empty_cells)
    return f"Missing for {variants}: {fmt.format_list(name for name, _ in empty_cells)}."


def format_omissions(case: Case) -> str:
    """Return a footnote on the failed points and on the series that exceed a graph's limit."""
    sentences = [format_failures(case.rows)]
    if len(case.series) < len(case.all_series):
        variant_count = len({series.impl for series in case.all_series})
        if variant_count > len(case.series):
            sentences.append(
                f"Of {variant_count} variants, the slowest but the baseline are left out."
            )
        if variant_count < len(case.all_series):
            sentences.append("Each variant is at its fastest setting.")
    return " ".join(filter(None, sentences))


def format_oversubscription(case: Case) -> str:
    """Return a footnote on the thread counts of `case` whose measured times are not drawn."""
    rows = [row for row in case.points if row.oversubscribed]
    if not rows:
        return ""
    threads = fmt.format_count(min(row.omp_threads for row in rows), "thread")
    suffix = ': see the graph "projected"' if any(map(get_projected_range, rows)) else ""
    return f"Points with {threads} or more exceed the CPUs{suffix}."


def format_missing_intervals(rows: Iterable[ResultRow]) -> str:
    """Return a footnote if none of `rows` has an interval, and otherwise ""."""
    return "" if any(row.ET_low is not None for row in rows) else "The table has no intervals."


def format_time_source(rows: Iterable[ResultRow]) -> str:
    """Return the footnote for ET."""
    return f"ET is measured. {format_missing_intervals(rows)}".strip()


def format_run(data: RunData | TraceData) -> str:
    """Return the run's name and hardware, which make a graph self-contained."""
    machine = data.run.get("machine", {})
    parts = [f"Run: {fmt.format_literal(data.name)}"]
    if machine.get("cpu"):
        parts.append(fmt.format_literal(re.sub(r"\((R|TM)\)| Processor", "", str(machine["cpu"]))))
    if isinstance(cpu_count := machine.get("usable_cpus"), int | float):
        parts.append(f"{cpu_count:g} CPU{'s' * (cpu_count != 1)}")
    if not data.run.get("finished", True):
        parts.append("unfinished")
    return ", ".join(parts) + "."
