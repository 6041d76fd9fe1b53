"""Matching of the new run's points to the old run's."""

from collections.abc import Sequence
from dataclasses import dataclass

from layerprof.base.sequences import group_by
from layerprof.store.cases import PROBLEM_COLUMNS, SETTING_COLUMNS, find_varying_columns
from layerprof.store.rows import ResultRow
from layerprof.store.run_data import RunData

IDENTITY_COLUMNS = (*PROBLEM_COLUMNS, "impl", "omp_threads")
WORK_TOLERANCE = 0.01  # relative; a spreadsheet may have rounded `flops` and `items`
NO_COMMON_POINT_MESSAGE = (
    "no point in common: none has the same model, layer, function, batch, dtype, amount of work, "
    "variant and threads, and the same parameters that set the size of the problem"
)


@dataclass(frozen=True)
class Matching:
    """The points of two runs, other than skipped ones, by whether they have a match."""

    pairs: list[tuple[ResultRow, ResultRow]]  # (old, new), in the new run's order
    only_old: list[ResultRow]
    only_new: list[ResultRow]
    skipped_points: set[int]  # the numbers of the points in `only_old` that the new run skipped
    setting_columns: list[str]  # the columns in which the rows of a pair may differ


def match_runs(old: RunData, new: RunData) -> Matching:
    """Match the points of `new` to those of `old`."""
    params = [*old.params, *new.params]
    all_new_rows = new.get_rows(ResultRow)
    old_rows = [row for row in old.get_rows(ResultRow) if row.status != "skipped"]
    new_rows = [row for row in all_new_rows if row.status != "skipped"]
    problem_params = [name for data in (old, new) for name in data.run.get("problem_params", ())]
    pairs = match_rows(old_rows, new_rows, params, problem_params)
    matched_old_points = {old_row.point for old_row, _ in pairs}
    matched_new_points = {new_row.point for _, new_row in pairs}
    only_old = [row for row in old_rows if row.point not in matched_old_points]
    skipped_keys = {_get_identity(row) for row in all_new_rows if row.status == "skipped"}
    return Matching(
        pairs,
        only_old,
        [row for row in new_rows if row.point not in matched_new_points],
        {row.point for row in only_old if _get_identity(row) in skipped_keys},
        _list_setting_columns(params),
    )


def match_rows(
    old_rows: Sequence[ResultRow],
    new_rows: Sequence[ResultRow],
    params: Sequence[str],
    problem_params: Sequence[str],
) -> list[tuple[ResultRow, ResultRow]]:
    """Return the (old, new) pairs that agree in identity, amount of work and swept settings.

    A setting that neither run sweeps may differ, as when new flags are the change under test.
    `problem_params` are those that set the problem's size in either run, and may never differ.
    """
    old_groups = group_by(old_rows, _get_identity)
    setting_columns = _list_setting_columns(params)
    pairs = []
    for key, new_group in group_by(new_rows, _get_identity).items():
        old_group = old_groups.get(key, [])
        swept_columns = [
            *find_varying_columns(old_group, setting_columns),
            *find_varying_columns(new_group, setting_columns),
        ]
        old_rows_by_setting = {_get_key(row, swept_columns): row for row in old_group}
        for new_row in new_group:
            old_row = old_rows_by_setting.get(_get_key(new_row, swept_columns))
            if old_row and _has_same_work(old_row, new_row, problem_params):
                pairs.append((old_row, new_row))
    return pairs


def _list_setting_columns(params: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*params, *SETTING_COLUMNS]))


def _get_identity(row: ResultRow) -> tuple[object, ...]:
    """The `dataset` of a program or a Python call is only the name of its config."""
    names = [name for name in IDENTITY_COLUMNS if name != "dataset" or not row.subject.is_prebuilt]
    return _get_key(row, names)


def _get_key(row: ResultRow, names: Sequence[str]) -> tuple[object, ...]:
    return tuple(map(row.get_value, names))


def _has_same_work(old: ResultRow, new: ResultRow, problem_params: Sequence[str]) -> bool:
    """Compare `flops` and `items` too, since a model can keep its name while its shapes change."""
    for old_value, new_value in zip(
        *(_get_key(row, problem_params) for row in (old, new)), strict=True
    ):
        if None not in (old_value, new_value) and old_value != new_value:
            return False
    return all(
        abs(new_amount / old_amount - 1) < WORK_TOLERANCE
        for old_amount, new_amount in ((old.flops, new.flops), (old.items, new.items))
        if old_amount and new_amount
    )
