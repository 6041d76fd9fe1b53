"""`layerprof.compare`: of two stored runs, or of two configs, which are measured together."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeGuard

from layerprof.analysis.compare import runs
from layerprof.base.errors import InputError
from layerprof.render.compare import ComparisonReport
from layerprof.store.run_data import RunData

Side = RunData | Mapping[str, Any] | str | Path


def compare(
    old: Side,
    new: Side | None = None,
    threshold: float | str | None = None,
    *,
    out: str | Path = ".",
    budget: float | None = None,
    progress: bool = True,
) -> ComparisonReport:
    """Report what changed from `old` to `new`.

    Two configs, as TOML files or dicts, are measured in the same rounds, for at most `budget`
    seconds on each pair of points, and stored in out/comparisons/NAME/. Results, results
    directories and CSV files are compared as they are. A single results directory is compared with
    the previous run in its history.

    `threshold` is the smallest change that counts, as 0.05 or "5%". By default it is 2% for runs
    that were measured together, and 5% for others. The result's `exit_status` is 0 only if no point
    is slower, has failed or is undecided.
    """
    if _is_run(old) and (new is None or _is_run(new)):
        if budget is not None:
            raise InputError("budget applies to two configs; stored runs are not measured again")
        return ComparisonReport(runs.compare_runs(old, new, threshold))
    if not (_is_config(old) and _is_config(new)):
        raise InputError("a config can only be compared with another; name two configs or two runs")
    if budget is not None and not 0 < budget < math.inf:
        raise InputError(f"budget = {budget!r} is not valid; it is a number of seconds above 0")
    min_change = runs.parse_threshold(threshold, is_paired=True)

    from layerprof.api.paired import measure_configs  # stored runs need none of the sweep's code

    old_directory, new_directory = measure_configs(
        old, new, Path(out).expanduser(), min_change, budget, progress
    )
    return ComparisonReport(runs.compare_runs(old_directory, new_directory, threshold))


def _is_config(side: Side | None) -> TypeGuard[Mapping[str, Any] | str | Path]:
    is_toml = isinstance(side, str | Path) and Path(side).suffix.lower() == ".toml"
    return is_toml or isinstance(side, Mapping)


def _is_run(side: Side) -> TypeGuard[runs.RunSource]:
    return not _is_config(side)
