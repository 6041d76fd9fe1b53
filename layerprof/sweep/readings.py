"""Each thread's counter readings in the timed rounds of one point."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from layerprof.executors.traits import CallTraits
from layerprof.store.notes import Note, Reason
from layerprof.store.rows import SampleRow
from layerprof.sweep import usage
from layerprof.sweep.hardware import EVENT_COLUMNS
from layerprof.worker.replies import PROCESS_WIDE_SUFFIX, CounterGroup, CounterReading

WHOLE_PROCESS = -1  # in place of a thread number
Cells = dict[str, float]  # by column or event


class CounterReadings:
    """Threads that OpenMP did not start share one row: the process's totals less the team's."""

    def __init__(self, hardware_groups: Sequence[CounterGroup], traits: CallTraits) -> None:
        self._team_size, self._has_foreign_threads = traits.team_size, traits.has_foreign_threads
        self._usage_groups = [CounterGroup(usage.SOURCE, usage.EVENTS)]  # read in every round
        self._rotating_groups = list(hardware_groups)  # one of these is read in each round
        if traits.has_foreign_threads:
            self._usage_groups.append(
                CounterGroup(usage.SOURCE + PROCESS_WIDE_SUFFIX, usage.EVENTS)
            )
            for group in hardware_groups:
                if events := tuple(event for event in group.events if event in EVENT_COLUMNS):
                    source = "perf_event" + PROCESS_WIDE_SUFFIX
                    self._rotating_groups.append(CounterGroup(source, events))
        self._totals: defaultdict[tuple[int, int], Cells] = defaultdict(dict)  # by thread, round

    @property
    def min_round_count(self) -> int:
        """The number of rounds after which every event has been counted."""
        return len(self._rotating_groups)

    def get_groups(self, round_index: int) -> tuple[CounterGroup, ...]:
        index = round_index % max(1, len(self._rotating_groups))
        return (*self._usage_groups, *self._rotating_groups[index : index + 1])

    def add_round(
        self, round_index: int, readings_by_thread: list[list[CounterReading]]
    ) -> list[Note]:
        """Store the readings of `get_groups(round_index)`. Return a note for each that failed."""
        notes = []
        for thread, readings in enumerate(readings_by_thread):
            for group, (counts, error) in zip(self.get_groups(round_index), readings, strict=True):
                if error:
                    notes.append(Reason.COUNTS_LOST.make_note(source=group.source, detail=error))
                elif counts:
                    key = (WHOLE_PROCESS if group.is_whole_process else thread, round_index)
                    self._totals[key].update(zip(group.events, counts, strict=True))
        return notes

    def compute_per_call(
        self, undisturbed: Sequence[SampleRow], all_rounds: Sequence[SampleRow], call_seconds: float
    ) -> dict[int, Cells]:
        """Return each thread's cells, from the `undisturbed` rounds that ET is computed from.

        An event that was counted in none of those is taken from `all_rounds`.
        """
        cells: dict[int, Cells] = {}
        for thread in range(self._team_size):
            rounds = [
                _build_round_usage(sample, totals)
                for sample, totals in self._find_totals(thread, undisturbed, usage.EVENTS[0])
            ]
            cells[thread] = _compute_usage(rounds, call_seconds, single_thread=True)
            cells[thread] |= self._compute_counts(thread, undisturbed, all_rounds)
        if self._has_foreign_threads:
            process_counts = self._compute_counts(WHOLE_PROCESS, undisturbed, all_rounds)
            foreign_counts = {
                name: max(0, count - sum(team_cells[name] for team_cells in cells.values()))
                for name, count in process_counts.items()
                if all(name in team_cells for team_cells in cells.values())
            }
            foreign_usage = self._compute_foreign_usage(undisturbed, call_seconds)
            cells[self._team_size] = {"outside_team": True, **foreign_counts, **foreign_usage}
        return cells

    def _find_totals(
        self, thread: int, rounds: Sequence[SampleRow], event: str
    ) -> Iterator[tuple[SampleRow, Cells]]:
        """Yield those of `rounds` in which `thread` counted `event`, each with its totals."""
        for sample in rounds:
            if event in (totals := self._totals[thread, sample.round]):
                yield sample, totals

    def _compute_counts(
        self, thread: int, undisturbed: Sequence[SampleRow], all_rounds: Sequence[SampleRow]
    ) -> Cells:
        counts: Cells = {}
        for event in {event for group in self._rotating_groups for event in group.events}:
            rounds = list(self._find_totals(thread, undisturbed, event))
            if rounds := rounds or list(self._find_totals(thread, all_rounds, event)):
                count = statistics.median(
                    totals[event] / (sample.reps or 1) for sample, totals in rounds
                )
                counts |= {event: count, EVENT_COLUMNS.get(event, event): count}
        return counts

    def _compute_foreign_usage(self, rounds: Sequence[SampleRow], call_seconds: float) -> Cells:
        usages = []
        for sample, process_totals in self._find_totals(WHOLE_PROCESS, rounds, usage.EVENTS[0]):
            team = [self._totals[thread, sample.round] for thread in range(self._team_size)]
            if not all(usage.EVENTS[0] in totals for totals in team):
                return {}
            difference = {
                event: max(0, process_totals[event] - sum(totals[event] for totals in team))
                for event in usage.EVENTS
            }
            usages.append(_build_round_usage(sample, difference))
        return _compute_usage(usages, call_seconds, single_thread=False)


def _build_round_usage(sample: SampleRow, totals: Cells) -> usage.RoundUsage:
    assert sample.reps is not None and sample.ET is not None
    return usage.RoundUsage(sample.reps, sample.ET, totals)


def _compute_usage(
    rounds: Sequence[usage.RoundUsage], call_seconds: float, single_thread: bool
) -> Cells:
    if not rounds:
        return {}
    values = usage.compute_usage_per_call(rounds, call_seconds, single_thread)._asdict()
    return {name: value for name, value in values.items() if value is not None}
