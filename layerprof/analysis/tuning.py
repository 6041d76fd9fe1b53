"""The search algorithm and the stopping rules of `tune`. This module measures nothing.

The search is local. Each step times the neighbours of a centre, which differ from it in one
setting, and the next centre combines all the changes that reduced the time.
"""

import statistics
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from layerprof.analysis.compare import paired
from layerprof.analysis.compare.verdict import Verdict

Key = TypeVar("Key", bound=Hashable)
SettingValue = bool | int | float | str
Change = tuple[str, SettingValue]  # a setting's name and value
Changes = frozenset[Change]  # a candidate, as its differences from the initial settings
Times = Sequence[float]  # a candidate's ET in each round

START: Changes = frozenset()
THRESHOLD = paired.DEFAULT_THRESHOLD  # a change is kept only if it gains more than this fraction
MIN_ROUNDS = 2
STEADY_ROUNDS = 4  # enough if no candidate's times vary by more than THRESHOLD
MAX_ROUNDS = 8
SEARCH_SECONDS_PER_CANDIDATE = 1  # limits the rounds of slow calls
CONFIRMATION_SECONDS_PER_CANDIDATE = 1.5  # the budget while a gain is unclear
# After MIN_ROUNDS, a candidate is eliminated if it is slower than the best by this fraction. The
# margin shrinks with each further round.
INITIAL_MARGIN = 0.2
MULTITHREADED_SETTINGS = ("wait_policy", "bind", "params.schedule")  # no effect on one thread


@dataclass
class Search:
    """The state of the search for one variant on one problem."""

    choices: Mapping[str, Sequence[SettingValue]]  # each setting's values, the initial one first
    # The first step tries these instead of single changes to their settings, which saves builds.
    seeds: Sequence[Changes] = ()
    best: Changes = START
    centre: Changes = START
    tried: set[Changes] = field(default_factory=set)
    timed: set[Changes] = field(default_factory=set)  # the subset of `tried` that did not fail
    # Changes of the first seed that a step has removed again. They get no further builds.
    reverted: set[Change] = field(default_factory=set)

    def get_settings(self, changes: Changes) -> dict[str, SettingValue]:
        """Return the value of every setting in the candidate `changes`."""
        return {name: values[0] for name, values in self.choices.items()} | dict(changes)

    def list_candidates(self) -> list[Changes]:
        """Return `best` and the untried candidates for the next step, or [] if there are none."""
        neighbours = list(self._iter_neighbours())
        if not self.tried:
            seeded_names = {name for seed in self.seeds for name, _ in seed}
            unseeded = [changes for changes in neighbours if not _get_names(changes) & seeded_names]
            neighbours = [*self.seeds, *unseeded]
        untried = [changes for changes in (self.centre, *neighbours) if changes not in self.tried]
        return list(dict.fromkeys([self.best, *untried])) if untried else []

    def _iter_neighbours(self) -> Iterator[Changes]:
        thread_count = self.get_settings(self.centre)["threads"]
        max_threads = max(map(int, self.choices["threads"]))
        for name, values in self.choices.items():
            base = frozenset(change for change in self.centre if change[0] != name)
            yield base
            changes = [(name, value) for value in values[1:] if (name, value) not in self.reverted]
            if thread_count != 1 or name not in MULTITHREADED_SETTINGS:
                yield from (base | {change} for change in changes)
            elif max_threads > 1 and not self.tried:
                # More threads may be faster only in combination with another schedule.
                yield from (base | {change, ("threads", max_threads)} for change in changes)

    def advance(self, times: Mapping[Changes, float]) -> None:
        """Record a step's `times`, which omit failed candidates, and choose the next centre."""
        self.tried.update(self.list_candidates())
        self.timed.update(times)
        # Each change has a penalty, so that the simplest of several tied candidates wins.
        costs = {changes: time * (1 + THRESHOLD) ** len(changes) for changes, time in times.items()}
        ranked = sorted(costs, key=costs.__getitem__)
        improvements = ranked[: ranked.index(self.centre)] if self.centre in costs else []
        merged = self.centre
        for candidate in improvements:
            if not _get_names(candidate ^ self.centre) & _get_names(merged ^ self.centre):
                merged ^= candidate ^ self.centre
        self.best = ranked[0] if ranked else self.best
        includes_best = (self.best ^ self.centre) <= (merged ^ self.centre)
        next_centre = merged if includes_best and merged not in self.tried else self.best
        if self.seeds:
            self.reverted |= self.seeds[0] & (self.centre - next_centre)
        self.centre = next_centre


def _get_names(changes: Changes) -> set[str]:
    return {name for name, _ in changes}


def estimate_times(rounds: Mapping[Key, Times]) -> dict[Key, float]:
    """Return each candidate's time, from its median per-round ratio to the leading candidate.

    With ratios, later drift of the machine does not bias a candidate that was eliminated early.
    """
    if not rounds:
        return {}
    leader_times = min(rounds.values(), key=lambda times: (-len(times), statistics.median(times)))
    leader_median = statistics.median(leader_times)
    return {
        key: leader_median
        * statistics.median(time / unit for time, unit in zip(times, leader_times, strict=False))
        for key, times in rounds.items()
    }


def select_for_next_search_round(rounds: Mapping[Key, Times], elapsed_seconds: float) -> list[Key]:
    """Return the candidates in `rounds` that need another round, or [] if the step is complete."""
    round_count = min(map(len, rounds.values()))
    if round_count < MIN_ROUNDS:
        return list(rounds)
    is_over_budget = elapsed_seconds > SEARCH_SECONDS_PER_CANDIDATE * len(rounds)
    if round_count >= MAX_ROUNDS or (round_count > MIN_ROUNDS and is_over_budget):
        return []
    medians = {key: statistics.median(times) for key, times in rounds.items()}
    is_steady = all(medians[key] < min(times) * (1 + THRESHOLD) for key, times in rounds.items())
    if is_steady and round_count >= STEADY_ROUNDS:
        return []
    # Noise only adds time, so a candidate is eliminated only if its minimum is slower as well.
    margin = 1 + INITIAL_MARGIN / (round_count - MIN_ROUNDS + 1)
    min_time, min_median = min(map(min, rounds.values())), min(medians.values())
    remaining = [
        key
        for key, times in rounds.items()
        if min(times) <= margin * min_time or medians[key] <= margin * min_median
    ]
    return remaining if len(remaining) > 1 else []


def select_for_next_confirmation_round(
    rounds: Mapping[Key, Times], elapsed_seconds: float, winner: Key, pair_count: int
) -> list[Key]:
    """Return `winner` and the candidates whose ratio to it is undecided, or [] when done."""
    if winner not in rounds:
        return []
    undecided = [
        key
        for key, times in rounds.items()
        if key != winner
        and not paired.has_enough_rounds(
            rounds[winner],
            times,
            elapsed_seconds,
            threshold=THRESHOLD,
            pair_count=pair_count,
            budget=CONFIRMATION_SECONDS_PER_CANDIDATE * len(rounds),
        )
    ]
    return [winner, *undecided] if undecided or len(rounds[winner]) < MAX_ROUNDS else []


def compute_gain(
    winner: Changes, other: Changes, rounds: Mapping[Changes, Times], pair_count: int
) -> paired.Ratio | None:
    """Return the speedup of `winner` over `other`, or None if it is not significant."""
    other_times = rounds.get(other, ())
    ratio = paired.estimate_ratio(rounds[winner][: len(other_times)], other_times, pair_count)
    return ratio if ratio and ratio.classify(THRESHOLD) is Verdict.SLOWER else None


def confirm_winner(winner: Changes, rounds: Mapping[Changes, Times], pair_count: int) -> Changes:
    """Return `winner` if each of its changes has a significant gain, or else a simpler candidate.

    Only one change is removed at a time, because each of two changes may make the other redundant.
    """
    if winner not in rounds:
        return START
    equivalents = [
        candidate
        for candidate in (winner - {change} for change in winner)
        if candidate in rounds and not compute_gain(winner, candidate, rounds, pair_count)
    ]
    if equivalents:
        return min(equivalents, key=estimate_times(rounds).__getitem__)
    return winner if compute_gain(winner, START, rounds, pair_count) else START
