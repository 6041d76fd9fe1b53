"""The phases of a tuning: search, confirm each winner, and check it for races."""

import functools
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from layerprof.analysis import tuning
from layerprof.analysis.tuning import START, Change, Changes, Search
from layerprof.api.tune.steps import CandidateResult, CandidateSet, StepRunner
from layerprof.base.formatting import format_list, format_setting
from layerprof.base.sequences import group_by
from layerprof.plan.search_space import REASSOCIATE, SearchSpace, Target
from layerprof.render.terminal import format_disturbance_warning
from layerprof.render.tuning import TunedVariant
from layerprof.store.cases import PROBLEM_COLUMNS, describe_row
from layerprof.store.rows import PointRow
from layerprof.sweep.elimination import SelectionRule

MAX_SEARCH_STEPS = 8
# From the second step on, a variant is dropped if it takes this many times as long as the fastest.
DROP_FACTOR = 2
UNCHECKED_REASSOCIATION = "it changes the rounding, and the call has no result to check"

RoundTimes = dict[Changes, Sequence[float]]


@dataclass(eq=False)
class TargetState:
    """The progress of tuning one target."""

    target: Target
    search: Search
    result: TunedVariant
    max_deviation: float
    best_seconds: float = 0  # of its best candidate, in the latest step
    dropped_for: "TargetState | None" = None

    @property
    def is_active(self) -> bool:
        return self.result.status == "confirmed"

    @property
    def has_failed(self) -> bool:
        return self.result.status == "failed"

    def fail(self, reason: str) -> None:
        self.result = TunedVariant(self.result.case, self.result.impl, "failed", notes=[reason])

    def build_candidate_set(
        self, candidates: Sequence[Changes], rule: SelectionRule
    ) -> CandidateSet:
        return CandidateSet(self.target, list(map(self.search.get_settings, candidates)), rule)

    def record_results(
        self, candidates: Sequence[Changes], results: Sequence[CandidateResult]
    ) -> RoundTimes:
        """Record the candidates that failed, and return the round times of the others."""
        round_times: RoundTimes = {}
        for changes, result in zip(candidates, results, strict=True):
            failure, deviation = result.failure, result.deviation
            reassociates = (REASSOCIATE, True) in changes
            if not failure and reassociates and not (result.is_output_checked and deviation):
                failure = UNCHECKED_REASSOCIATION
            if failure:
                if changes != START:
                    self.result.rejected[self._format_changes(changes)] = failure
            elif deviation and (
                deviation.relative > self.max_deviation or (reassociates and not self.max_deviation)
            ):
                self.result.inexact[self._format_changes(changes)] = deviation
            else:
                round_times[changes] = result.round_times
        if START in candidates and START not in round_times:
            self.fail(results[candidates.index(START)].failure)
        return round_times

    def _format_changes(self, changes: Changes) -> str:
        names = list(self.search.choices)
        ordered = sorted(changes, key=lambda change: names.index(change[0]))
        return ", ".join(map(_format_change, ordered))


class Tuner:
    def __init__(
        self,
        space: SearchSpace,
        runner: StepRunner,
        drops_slow_variants: bool,
        max_deviation: float,
    ) -> None:
        self._max_deviation = max_deviation
        self._space, self._runner, self._drops_slow_variants = space, runner, drops_slow_variants
        self._states = list(map(self._create_state, space.initial_points))

    @property
    def candidate_count(self) -> int:
        return sum(len(state.search.tried) for state in self._states)

    def tune_variants(self) -> list[TunedVariant]:
        pending = self._states
        while pending:
            self._run_phases(pending)
            # A variant with a race is often the fastest, and others may have been dropped for it.
            pending = [s for s in self._states if s.dropped_for and s.dropped_for.has_failed]
            for state in pending:
                state.result.status, state.dropped_for = "confirmed", None
        return [state.result for state in self._states]

    def list_notes(self) -> list[str]:
        """Return the notes that apply to the whole tuning."""
        notes = []
        if self._max_deviation:
            notes.append("Deviations were measured on this input, and can be larger on others.")
        columns = {name for state in self._states for name, _ in state.target.problem_columns}
        params = self._space.config.params
        if swept := [name for name in params if name in columns and len(params[name]) > 1]:
            notes.append(
                f"Each value of {format_list(swept)} was tuned as a problem of its own. If a "
                "parameter does not change the work, name it with --vary."
            )
        confirmation = self._runner.latest_runs.get("confirmation")
        if confirmation and (warning := format_disturbance_warning(confirmation)):
            notes.append(warning)
        return notes

    def _create_state(self, target: Target) -> TargetState:
        choices, seeds = self._space.list_choices(target), []
        if "compiler" in choices:
            # The first step tries all optional flags at once, with each compiler.
            flags: Changes = frozenset((name, True) for name in self._space.list_optional_flags())
            if not self._max_deviation:
                flags -= {(REASSOCIATE, True)}  # a later step shows how far it moves the result
            seeds = [flags, *(flags | {("compiler", name)} for name in choices["compiler"][1:])]
        columns = dict(item for item in target.problem_columns if item != ("caches", "warm"))
        names = [n for n in columns if n in PROBLEM_COLUMNS or n in self._space.config.params]
        title = describe_row(PointRow.from_dict(columns), names)
        return TargetState(
            target, Search(choices, seeds), TunedVariant(title, target.impl), self._max_deviation
        )

    def _run_phases(self, states: Sequence[TargetState]) -> None:
        for step in range(MAX_SEARCH_STEPS):
            if searching := [s for s in _select_active(states) if s.search.list_candidates()]:
                self._run_search_step(searching)
            if step and self._drops_slow_variants:
                self._drop_slow_variants(states)
        unconfirmed = _select_active(states)
        while unconfirmed:
            unconfirmed = self._confirm_winners(unconfirmed)
        self._check_races(_select_active(states))

    def _run_search_step(self, states: Sequence[TargetState]) -> None:
        candidates = {state: state.search.list_candidates() for state in states}
        candidate_sets = [
            state.build_candidate_set(candidates[state], tuning.select_for_next_search_round)
            for state in states
        ]
        step_results = self._runner.run_step("search", candidate_sets)
        for state, results in zip(states, step_results, strict=True):
            times = tuning.estimate_times(state.record_results(candidates[state], results))
            state.search.advance(times)
            state.best_seconds = times.get(state.search.best, state.best_seconds)

    def _drop_slow_variants(self, states: Sequence[TargetState]) -> None:
        by_problem = group_by(_select_active(self._states), lambda s: s.target.problem_columns)
        for state in _select_active(states):
            fastest = min(by_problem[state.target.problem_columns], key=lambda s: s.best_seconds)
            if state.best_seconds > DROP_FACTOR * fastest.best_seconds:
                state.result.status, state.dropped_for = "dropped", fastest

    def _confirm_winners(self, states: Sequence[TargetState]) -> list[TargetState]:
        """Time each winner beside the start, and beside itself without each of its changes.

        Returns the states whose winner has lost a change, and so must be confirmed again.
        """
        candidates, candidate_sets = {}, []
        for state in states:
            best = state.search.best
            candidates[state] = list(dict.fromkeys([best, START, *(best - {c} for c in best)]))
            rule = functools.partial(
                tuning.select_for_next_confirmation_round,
                winner=0,
                pair_count=len(candidates[state]) - 1,
            )
            candidate_sets.append(state.build_candidate_set(candidates[state], rule))
        step_results = self._runner.run_step("confirmation", candidate_sets)
        unconfirmed = []
        for state, results in zip(states, step_results, strict=True):
            round_times = state.record_results(candidates[state], results)
            if state.has_failed:
                continue
            pair_count = len(results) - 1
            winner = tuning.confirm_winner(state.search.best, round_times, pair_count)
            if winner != state.search.best:
                state.search.best = winner
                unconfirmed.append(state)
            else:
                self._record_winner(state, round_times, pair_count, results[0])
        return unconfirmed

    def _record_winner(
        self,
        state: TargetState,
        round_times: Mapping[Changes, Sequence[float]],
        pair_count: int,
        winner_result: CandidateResult,
    ) -> None:
        result, search, best = state.result, state.search, state.search.best
        result.after = statistics.median(round_times[best])
        result.gain = tuning.compute_gain(best, START, round_times, pair_count)
        result.before = result.after * (result.gain.median if result.gain else 1)
        gains = {
            _format_change(c): tuning.compute_gain(best, best - {c}, round_times, pair_count)
            for c in best
        }
        result.changes = dict(
            sorted(gains.items(), key=lambda item: -item[1].median if item[1] else 0)
        )
        discarded = {name for changes in search.timed for name, _ in changes} - dict(best).keys()
        result.no_gain = [_format_change((n, None)) for n in search.choices if n in discarded]
        result.keys = self._space.build_config_keys(state.target, search.get_settings(best))
        result.deviation = winner_result.deviation
        if not winner_result.is_output_checked:
            result.notes.append("No result was checked, only that it ends without an error.")

    def _check_races(self, states: Sequence[TargetState]) -> None:
        """Check only the winners, since the race check is slow."""
        states = [
            state
            for state in states
            if self._space.needs_race_check(
                state.target, state.search.get_settings(state.search.best)
            )
        ]
        if not states:
            return
        candidate_sets = [
            state.build_candidate_set([state.search.best], tuning.select_for_next_search_round)
            for state in states
        ]
        step_results = self._runner.run_step("races", candidate_sets, races=True)
        for state, (result,) in zip(states, step_results, strict=True):
            if result.failure:
                state.fail(result.failure)
            elif not result.is_race_checked:
                state.result.notes.append("The check for data races did not apply.")


def _select_active(states: Sequence[TargetState]) -> list[TargetState]:
    return [state for state in states if state.is_active]


def _format_change(change: Change | tuple[str, None]) -> str:
    name, value = change
    if name.startswith("-"):
        return "reassociation" if name == REASSOCIATE else name
    return name if value is None else f"{name} = {format_setting(value) or repr(value)}"
