"""Groups a sweep's points into those that can be compared.

A case holds the points of one problem, such as one function of one layer at one batch size. Within
a case, a series is one variant at one setting, with a point for each thread count.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeGuard, TypeVar

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.store.columns import POINT
from layerprof.store.columns import SETTING_COLUMNS as SETTING_COLUMNS
from layerprof.store.rows import ResultRow, TimedRow
from layerprof.store.run_data import RunData
from layerprof.store.schema import Row

R = TypeVar("R", bound=Row)

# The columns that define a problem, each with the format of its value in a label.
PROBLEM_COLUMNS = {
    "dataset": "{}",
    "layer": "layer {}",
    "layer_type": "{}",
    "function": "{}",
    "training_inputs_count": "batch {}",
    "dtype": "{}",
    "caches": "{} caches",
}
MAX_SERIES = 8  # the number of distinct colors and markers in the graph style


def group_by_columns(rows: Iterable[R], names: Sequence[str]) -> list[list[R]]:
    """Group the rows that have equal values in the columns `names`."""
    return list(group_by(rows, lambda row: tuple(map(row.get_value, names))).values())


def find_varying_columns(rows: Sequence[Row], names: Iterable[str]) -> list[str]:
    """Return those of the columns `names` in which `rows` have more than one value."""

    def is_varying(name: str) -> bool:
        first_value = rows[0].get_value(name)
        return any(row.get_value(name) != first_value for row in rows)

    return list(filter(is_varying, names)) if rows else []


def is_timed(row: ResultRow) -> TypeGuard[TimedRow]:
    """Return whether the point succeeded and has a time."""
    return row.status == "ok" and bool(row.ET)


def is_fitting(row: ResultRow) -> TypeGuard[TimedRow]:
    """Return whether the point is timed and not oversubscribed, so that ET reflects its code."""
    return is_timed(row) and not row.oversubscribed


def get_projected_range(row: ResultRow) -> tuple[float, float] | None:
    """Return the projected range of an oversubscribed point's ET with one core per thread."""
    low, high = row.ET_projected_low, row.ET_projected_high
    return (low, high) if is_timed(row) and row.oversubscribed and low and high else None


def explain_missing_projection(data: RunData, row: ResultRow) -> str:
    """Return a clause that says why the oversubscribed point `row` has no projected time."""
    if data.run.get("config", {}).get("counters") == "time":
        return 'counters = "time" counts no instructions'
    for note in data.get_notes([row.point]):
        if "ET_projected_low" in note.columns:
            return note.cause
    axes = [name for name in (*POINT, *data.params) if name != "omp_threads"]
    df = data.df
    single_thread_rows = ResultRow.from_frame(
        df[(df["omp_threads"] == 1) & (df["impl"] == row.impl)]
    )
    if not any(
        other.TIC and other.ET_low and not find_varying_columns([other, row], axes)
        for other in single_thread_rows
    ):
        return "the variant has no 1-thread point with a TIC and an interval"
    return "the results have no critical path for it; a new run stores one"


def get_speed_key(row: TimedRow) -> tuple[float, float]:
    """Return a key that sorts by ET, with oversubscribed points last and by thread count."""
    return (row.omp_threads, 0) if row.oversubscribed else (0, row.ET)


def find_fastest(rows: Iterable[TimedRow]) -> TimedRow:
    """Return the first row in the order of `get_speed_key`."""
    return min(rows, key=get_speed_key)


def describe_row(row: Row, names: Iterable[str]) -> str:
    """Return a label with the row's values in the columns `names`."""
    return ", ".join(
        PROBLEM_COLUMNS.get(name, "{1} = {0}").format(fmt.format_setting(value), name)
        for name in names
        if (value := row.get_value(name)) is not None or name not in PROBLEM_COLUMNS
    )


@dataclass
class Series:
    """The timed points of one variant at one setting."""

    impl: str
    setting: str  # empty unless the variant was swept over several settings
    points: dict[int, TimedRow]  # by thread count
    style_index: int = 0  # selects the line's color and marker

    @property
    def label(self) -> str:
        """The variant and its setting, shortened for a legend."""
        setting = f" ({fmt.format_literal(self.setting, 44)})" if self.setting else ""
        return fmt.format_literal(self.impl, 32) + setting

    @property
    def best(self) -> TimedRow:
        """The fastest point."""
        return find_fastest(self.points.values())

    @property
    def fitting(self) -> "Series":
        """The series without its oversubscribed points."""
        points = {threads: row for threads, row in self.points.items() if is_fitting(row)}
        return replace(self, points=points)


@dataclass
class Case:
    """The points of one problem."""

    data: RunData
    rows: list[ResultRow]  # including failed points
    problem_columns: list[str]  # the columns that define the problem
    distinguishing_columns: list[str]  # those that differ between the sweep's cases
    setting_columns: list[str]  # the columns that change how a variant runs, but not the problem
    style_indices: dict[str, int]  # by variant; empty if the sweep has over MAX_SERIES variants

    @property
    def title(self) -> str:
        """The full description of the problem."""
        return describe_row(self.rows[0], self.problem_columns)

    @property
    def label(self) -> str:
        """The part of the title that distinguishes this case from the sweep's other cases."""
        return describe_row(self.rows[0], self.distinguishing_columns)

    @cached_property
    def timed(self) -> list[TimedRow]:
        """The rows that have a time."""
        return list(filter(is_timed, self.rows))

    @cached_property
    def fitting(self) -> "Case":
        """The case without its timed oversubscribed points. It may have no timed point."""
        return replace(
            self, rows=[row for row in self.rows if not (is_timed(row) and row.oversubscribed)]
        )

    @cached_property
    def threads(self) -> list[int]:
        """The thread counts of the timed points, in ascending order."""
        return sorted({row.omp_threads for row in self.timed})

    @cached_property
    def variants(self) -> dict[str, list[ResultRow]]:
        """The rows by variant name."""
        return group_by(self.rows, lambda row: row.impl)

    def get_swept_settings(self, impl: str) -> list[str]:
        """Return the settings for which `impl` has several values at one thread count."""
        groups = group_by_columns(self.variants[impl], ["omp_threads"])
        return [
            name
            for name in self.setting_columns
            if any(find_varying_columns(group, [name]) for group in groups)
        ]

    @cached_property
    def all_series(self) -> list[Series]:
        """A series for each variant and setting that has a timed point."""
        series = []
        for impl, rows in self.variants.items():
            swept_settings = self.get_swept_settings(impl)
            timed_rows = list(filter(is_timed, rows))
            for group in group_by_columns(timed_rows, swept_settings):
                points = dict(sorted({row.omp_threads: row for row in group}.items()))
                series.append(Series(impl, describe_row(group[0], swept_settings), points))
        return series

    @cached_property
    def fastest_settings(self) -> list[Series]:
        """Each variant's fastest series.

        On a GPU the kernels' time decides. Every setting has the same copies, which only add noise.
        """

        def get_key(series: Series) -> tuple[float, float]:
            kernel_seconds = series.best.device_time
            return (0, kernel_seconds) if kernel_seconds else get_speed_key(series.best)

        by_variant = group_by(self.all_series, lambda series: series.impl).values()
        return [min(group, key=get_key) for group in by_variant]

    @cached_property
    def best_series(self) -> list[Series]:
        """Each variant's fastest series: at most MAX_SERIES, preferring the baseline and speed."""
        best = self.fastest_settings
        ranked = sorted(
            best, key=lambda series: (series.impl != "baseline", get_speed_key(series.best))
        )
        selected_variants = {series.impl for series in ranked[:MAX_SERIES]}
        return [series for series in best if series.impl in selected_variants]

    @cached_property
    def series(self) -> list[Series]:
        """The series that graphs draw, at most MAX_SERIES, with their styles assigned."""
        selected = self.all_series if len(self.all_series) <= MAX_SERIES else self.best_series
        has_one_per_variant = len(selected) == len(self.best_series)
        style_indices = self.style_indices if has_one_per_variant else {}
        for index, series in enumerate(selected):
            series.style_index = style_indices.get(series.impl, index)
        return selected

    @property
    def points(self) -> list[TimedRow]:
        """The points of `series`."""
        return [row for series in self.series for row in series.points.values()]


def get_cost_key(case: Case) -> float:
    """Return a key that sorts the slowest case first, and cases without a fitting point last."""
    return -min((row.ET for row in case.fitting.timed), default=0)


def build_cases(data: RunData) -> list[Case]:
    """Return the cases that have a timed point, in the table's order."""
    rows = data.get_rows(ResultRow)
    problem_params = data.run.get("problem_params")
    if problem_params is None:
        problem_params = _infer_problem_params(rows, data.params)
    has_cold_point = any(row.caches == "cold" for row in rows)
    problem_columns = [name for name in PROBLEM_COLUMNS if name != "caches" or has_cold_point]
    problem_columns += problem_params
    setting_columns = [*(n for n in data.params if n not in problem_params), *SETTING_COLUMNS]
    distinguishing_columns = find_varying_columns(rows, problem_columns)
    variants = list(dict.fromkeys(row.impl for row in rows))
    style_indices = {impl: i for i, impl in enumerate(variants) if len(variants) <= MAX_SERIES}
    return [
        Case(data, group, problem_columns, distinguishing_columns, setting_columns, style_indices)
        for group in group_by_columns(rows, problem_columns)
        if any(map(is_timed, group))
    ]


def _infer_problem_params(rows: list[ResultRow], params: list[str]) -> list[str]:
    """Return the parameters that change the amount of work, as a grid's size does."""
    timed_rows = list(filter(is_timed, rows))

    def is_problem_param(param: str) -> bool:
        other_axes = [*PROBLEM_COLUMNS, "impl", *SETTING_COLUMNS, *(set(params) - {param})]
        groups = group_by_columns(timed_rows, other_axes)
        return any(find_varying_columns(group, ("flops", "bytes", "items")) for group in groups)

    return list(filter(is_problem_param, params))
