"""Measures two configs in the same rounds, and stores each as a run."""

import contextlib
import functools
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from layerprof.analysis.compare import paired
from layerprof.analysis.compare.matching import NO_COMMON_POINT_MESSAGE, match_rows
from layerprof.api.driver import RunSpec, Strategy, run_strategy
from layerprof.api.planning import build_plan
from layerprof.base.errors import InputError
from layerprof.base.progress import Progress
from layerprof.config.sweep import Sweep, load_sweep
from layerprof.plan.plan import Plan
from layerprof.store.rows import ResultRow
from layerprof.store.writer import RunWriter
from layerprof.sweep.hardware import Hardware
from layerprof.sweep.pairs import Pairing, measure_pairs

Config = Mapping[str, Any] | str | Path
TIMING_ONLY_KEYS: dict[str, Any] = {"counters": "time", "events": [], "metrics": {}}
EXTENDED_BUDGET_FACTOR = 5


class PairedStrategy(Strategy[Path]):
    """Times each point of an old plan beside the matching point of a new one."""

    def __init__(self, old: Plan, new: Plan, pairing: Pairing, directory: Path) -> None:
        self._pairing = pairing
        record = paired.build_pairing_record(uuid.uuid4().hex, dict(pairing.old_point_by_new_point))
        super().__init__(
            RunSpec(old, directory / "old", extra_metadata=record | {"side": "old"}),
            RunSpec(new, directory / "new", extra_metadata=record | {"side": "new"}),
        )

    def measure(self, writers: Sequence[RunWriter], hardware: Hardware, progress: Progress) -> None:
        old, new = (spec.plan for spec in self.specs)
        old_writer, new_writer = writers
        results = measure_pairs(old, new, self._pairing, hardware, progress)
        with contextlib.closing(results):
            for plan, result in results:
                (new_writer if plan is new else old_writer).append(result.to_record())

    def publish(self, writer: RunWriter) -> Path:
        return writer.directory


def measure_configs(
    old: Config,
    new: Config,
    output_directory: Path,
    threshold: float,
    budget: float | None,
    show_progress: bool,
) -> list[Path]:
    """Measure both configs, and return the results directories of the old and the new run."""
    configs = [_load_config(old), _load_config(new)]
    old_plan, new_plan = (build_plan(*config) for config in configs)
    matches = _match_points(old_plan, new_plan)
    default_budget = _compute_default_budget([old_plan, new_plan], len(matches))
    has_enough_rounds = functools.partial(
        paired.has_enough_rounds,
        threshold=threshold,
        pair_count=len(matches),
        budget=budget or default_budget,
        extended_budget=budget or EXTENDED_BUDGET_FACTOR * default_budget,
    )
    directory = output_directory / "comparisons" / new_plan.config.name
    strategy = PairedStrategy(old_plan, new_plan, Pairing(matches, has_enough_rounds), directory)
    return run_strategy(strategy, show_progress)


def _load_config(config: Config) -> tuple[Sweep, Path]:
    sweep, config_directory = load_sweep(config)
    if sweep.cluster:
        raise InputError(
            "two configs are measured together on this machine, so neither may have a [cluster]; "
            "remove it, or run both and compare their results"
        )
    return sweep.model_copy(update=TIMING_ONLY_KEYS), config_directory


def _match_points(old: Plan, new: Plan) -> dict[int, int]:
    """Return the old plan's point for each point of the new plan that has one."""
    params = [*old.config.params, *new.config.params]
    problem_params = [
        name for plan in (old, new) if not plan.has_work_amounts for name in plan.problem_params
    ]
    pairs = match_rows(_build_rows(old), _build_rows(new), params, problem_params)
    # If the new run only skips its points, the comparison is undecided rather than invalid.
    if not pairs and all(point.variants for point in new.points):
        raise InputError(f"the configs have {NO_COMMON_POINT_MESSAGE}")
    return {new_row.point: old_row.point for old_row, new_row in pairs}


def _build_rows(plan: Plan) -> list[ResultRow]:
    sizes = ((point, plan.sizes[point.problem]) for point in plan.points if point.variants)
    return [
        ResultRow.from_dict(
            point.get_columns()
            | {"subject": point.subject, "flops": size.flops, "items": size.items}
        )
        for point, size in sizes
    ]


def _compute_default_budget(plans: list[Plan], pair_count: int) -> float:
    """Return the seconds for each pair. Only a pair whose verdict stays unclear uses all of it."""
    configured_budget = sum(plan.config.budget or 0 for plan in plans)
    return max(min(60, 120 / max(1, pair_count)), 2, configured_budget)
