"""Measures one step of a tuning. Each step is a run of its own, which the driver stores."""

import dataclasses
import functools
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from layerprof.api.driver import RunSpec, Strategy, run_strategy, store_results
from layerprof.api.tune.outputs import InitialOutputs
from layerprof.base.errors import InputError
from layerprof.base.locks import lock_cpus
from layerprof.base.progress import Progress
from layerprof.executors.pool import WorkerPool
from layerprof.executors.registry import create_executor
from layerprof.plan.plan import Plan
from layerprof.plan.point import Point
from layerprof.plan.search_space import SearchSpace, Settings, Target
from layerprof.render.tuning import Deviation
from layerprof.store.reader import read_results
from layerprof.store.rows import ResultRow, SampleRow
from layerprof.store.run_data import RunData
from layerprof.store.writer import RunWriter
from layerprof.sweep.elimination import Group, SelectionRule, measure_groups
from layerprof.sweep.hardware import Hardware
from layerprof.sweep.sampling import list_round_times
from layerprof.toolchain.unit import CompileError
from layerprof.worker.process import WorkerError


class CandidateSet(NamedTuple):
    """The candidates of one target, which are timed in the same rounds."""

    target: Target
    candidates: Sequence[Settings]
    select_remaining: SelectionRule  # it identifies the candidates by their indices


class CandidateResult(NamedTuple):
    failure: str = ""  # empty if it was compiled, passed its checks and was timed
    is_output_checked: bool = False
    is_race_checked: bool = False
    round_times: Sequence[float] = ()
    deviation: Deviation | None = None  # from the initial settings; None if it has no results


class TuningStepStrategy(Strategy[RunData]):
    """Times groups of candidates, and stops timing those that their group's rule eliminates."""

    announces_history = False  # earlier steps become the directory's history

    def __init__(self, plan: Plan, groups: Sequence[Group], directory: Path) -> None:
        self._groups = groups
        super().__init__(RunSpec(plan, directory, extra_metadata={"tuning": uuid.uuid4().hex}))

    def measure(self, writers: Sequence[RunWriter], hardware: Hardware, progress: Progress) -> None:
        results = measure_groups(self._groups, self.specs[0].plan, hardware, progress)
        store_results(results, writers[0])

    def publish(self, writer: RunWriter) -> RunData:
        return read_results(writer.directory)


class StepRunner:
    def __init__(self, space: SearchSpace, directory: Path, show_progress: bool) -> None:
        self._space, self.directory, self._show_progress = space, directory, show_progress
        self.latest_runs: dict[str, RunData] = {}  # by the name of the step
        self._initial_outputs: dict[Target, InitialOutputs] = {}
        self._deviations: dict[Point, Deviation | None] = {}  # by the point, with number 0

    def run_step(
        self, name: str, candidate_sets: Sequence[CandidateSet], races: bool = False
    ) -> list[list[CandidateResult]]:
        """Compile and measure the candidates, and return their results in the same arrangement.

        The first candidate that a target ever has must be its initial settings.
        """
        space = self._space
        with lock_cpus():
            space.compile_candidates((c for s in candidate_sets for c in s.candidates), races)
        points: list[Point] = []
        groups: list[Group] = []
        builds_by_set: list[list[Point | InputError]] = []
        for target, candidates, select_remaining in candidate_sets:
            first_number = sum(map(len, builds_by_set))
            builds = [
                space.build_point(target, settings, number, races)
                for number, settings in enumerate(candidates, first_number)
            ]
            builds_by_set.append(builds)
            group_points = [build for build in builds if isinstance(build, Point)]
            rule = functools.partial(_apply_rule_by_index, select_remaining, first_number)
            groups.append(Group([point.number for point in group_points], rule))
            points += group_points
        plan = space.build_plan(points, races)
        strategy = TuningStepStrategy(plan, groups, self.directory / name)
        data = self.latest_runs[name] = run_strategy(strategy, self._show_progress)[0]
        rows = {row.point: row for row in data.get_rows(ResultRow)}
        samples = data.group_rows_by_point(SampleRow)

        def get_result(
            pool: WorkerPool, target: Target, build: Point | InputError
        ) -> CandidateResult:
            if isinstance(build, InputError):
                # A summary omits the flags, so builds that fail in the same way are listed once.
                summary = build.summary if isinstance(build, CompileError) else str(build)
                return CandidateResult(summary.partition("\n")[0])
            if (row := rows[build.number]).status != "ok":
                return CandidateResult(f"{row.status}: {row.note}")
            try:
                deviation = None if races else self._measure_deviation(pool, target, build)
            except WorkerError as error:
                return CandidateResult(error.to_failure_note().text)
            return CandidateResult(
                deviation=deviation,
                is_output_checked=row.result_check == "passed",
                is_race_checked=row.race_check == "passed",
                round_times=list_round_times(samples[build.number]),
            )

        with lock_cpus(), WorkerPool(plan) as pool:
            return [
                [get_result(pool, candidate_set.target, build) for build in builds]
                for candidate_set, builds in zip(candidate_sets, builds_by_set, strict=True)
            ]

    def _measure_deviation(
        self, pool: WorkerPool, target: Target, point: Point
    ) -> Deviation | None:
        key, executor = dataclasses.replace(point, number=0), create_executor(pool, point)
        if target not in self._initial_outputs:
            initial = self._initial_outputs[target] = InitialOutputs(executor)
            self._deviations[key] = Deviation() if initial.has_results else None
        elif key not in self._deviations:
            self._deviations[key] = self._initial_outputs[target].measure_deviation(executor)
        return self._deviations[key]


def _apply_rule_by_index(
    rule: SelectionRule,
    first_number: int,
    times_by_point: Mapping[int, Sequence[float]],
    elapsed_seconds: float,
) -> list[int]:
    """Translate between point numbers and the indices of the candidates that `rule` expects."""
    times_by_index = {number - first_number: times for number, times in times_by_point.items()}
    return [first_number + index for index in rule(times_by_index, elapsed_seconds)]
