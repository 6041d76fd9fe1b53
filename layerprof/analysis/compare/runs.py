"""Loads two runs, validates them and compares their points."""

import math
import shlex
from pathlib import Path

from layerprof.analysis.compare import paired
from layerprof.analysis.compare.changes import (
    Change,
    Failure,
    UndecidedReason,
    classify_cross_processor_change,
    classify_paired_change,
    classify_unpaired_change,
)
from layerprof.analysis.compare.comparison import Comparison
from layerprof.analysis.compare.differences import (
    find_command_differences,
    find_run_differences,
    has_other_processor,
)
from layerprof.analysis.compare.matching import NO_COMMON_POINT_MESSAGE, match_runs
from layerprof.analysis.compare.verdict import Verdict
from layerprof.analysis.point_names import PointNames
from layerprof.base import formatting as fmt
from layerprof.base.errors import InputError
from layerprof.store.cases import is_timed
from layerprof.store.reader import read_results
from layerprof.store.rows import ResultRow
from layerprof.store.run_data import RunData

RunSource = RunData | str | Path
DEFAULT_UNPAIRED_THRESHOLD = 0.05


def compare_runs(
    old: RunSource, new: RunSource | None = None, threshold: float | str | None = None
) -> Comparison:
    """Compare run `new` with run `old`, or without `new`, `old` with its predecessor in history/.

    Raises InputError if the new run is unfinished or the runs have no point in common.
    """
    old_data, new_data = _load_runs(old, new)
    paired_ratios = paired.estimate_stored_ratios(old_data, new_data)
    limit = parse_threshold(threshold, is_paired=paired_ratios is not None)
    if not new_data.run.get("finished", True):
        raise InputError(
            f"the new run, {new_data.directory}, did not finish; run it again to resume it"
        )

    matching = match_runs(old_data, new_data)
    old_names, new_names = PointNames(old_data), PointNames(new_data)
    only_old = list(map(old_names.format_name, matching.only_old))
    if not (matching.pairs or matching.skipped_points):
        only_new = map(new_names.format_name, matching.only_new)
        raise InputError(
            f"the runs have {NO_COMMON_POINT_MESSAGE}. The old run has "
            f"{fmt.format_list(only_old) or 'no points'}, and the new one "
            f"{fmt.format_list(only_new) or 'no points'}"
        )

    differences = find_run_differences(old_data, new_data, matching)

    def build_failed_change(row: ResultRow) -> Change:
        failure = Failure(row.status, next(iter(new_data.get_notes([row.point])), None))
        return Change(new_names.format_name(row), Verdict.FAILED, failure=failure)

    def compare_pair(old_row: ResultRow, new_row: ResultRow) -> Change:
        if not is_timed(new_row):
            return build_failed_change(new_row)
        name = new_names.format_name(new_row)
        if not is_timed(old_row):
            return Change(name, Verdict.FIXED, new_ET=new_row.ET, failure=Failure(old_row.status))
        if paired_ratios and (ratio := paired_ratios.get((old_row.point, new_row.point))):
            return classify_paired_change(name, old_row, new_row, ratio, limit)
        if has_other_processor(differences, old_row, new_row):
            return classify_cross_processor_change(name, old_row, new_row, limit)
        return classify_unpaired_change(name, old_row, new_row, limit, len(matching.pairs))

    changes = [compare_pair(*pair) for pair in matching.pairs]
    changes += [build_failed_change(row) for row in matching.only_new if not is_timed(row)]
    undecided = {
        change.point: change.undecided_reason for change in changes if change.undecided_reason
    }
    for name, row in zip(only_old, matching.only_old, strict=True):
        is_skipped = row.point in matching.skipped_points
        undecided[name] = UndecidedReason.SKIPPED if is_skipped else UndecidedReason.MISSING
    return Comparison(
        changes=changes,
        threshold=limit,
        only_old=only_old,
        only_new=[new_names.format_name(row) for row in matching.only_new if is_timed(row)],
        undecided=undecided,
        differences=differences,
        paired=paired_ratios is not None,
        old_directory=old_data.directory,
        new_directory=new_data.directory,
    )


def parse_threshold(threshold: float | str | None, is_paired: bool) -> float:
    """Return `threshold` as a fraction, or the default for paired or separate runs if it is None.

    A bare number of 1 or more is a percentage, because 5 read as 500% would pass every regression.
    """
    if threshold is None:
        return paired.DEFAULT_THRESHOLD if is_paired else DEFAULT_UNPAIRED_THRESHOLD
    text = str(threshold).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise InputError(f"threshold = {threshold!r} is not valid; write it as 5% or 0.05")
    return number / 100 if text.endswith("%") or number >= 1 else number


def _load_runs(old: RunSource, new: RunSource | None) -> tuple[RunData, RunData]:
    data = _load_run(old)
    return (_load_previous_run(data), data) if new is None else (data, _load_run(new))


def _load_run(source: RunSource) -> RunData:
    return source if isinstance(source, RunData) else read_results(source)


def _load_previous_run(data: RunData) -> RunData:
    run_files = sorted(data.directory.glob("history/[0-9]*/run.json")) if data.directory else []
    if not run_files:
        raise InputError(f"{data.name} has no earlier run in its history; name both OLD and NEW")
    previous_data = read_results(run_files[-1])
    if differences := find_command_differences(previous_data, data):
        commands = "; ".join(
            f"{shlex.join(old)} → {shlex.join(new)}" for _, old, new in differences
        )
        raise InputError(
            f"the previous run in the history of {data.name} is of another command ({commands}); "
            f"to compare them anyway, name both: {previous_data.directory} {data.directory}"
        )
    return previous_data
