"""Decides from call times when warm-up ends, and whether a call reuses earlier work."""

import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from layerprof.base.units import format_seconds
from layerprof.store.notes import Note, Reason
from layerprof.worker.process import WorkerError

# A call is steady if it takes at most this many times the median of the latest calls.
STEADY_TIME_FACTOR = 1.5
# Equally slow set-up calls look steady, so warm-up ends only after one of these runs of steady
# calls: (minimum number of calls, minimum seconds).
STEADY_RUNS = ((10, 0.02), (3, 1.0))

# A call does far more work than another if it takes over FACTOR * its time + MARGIN_SECONDS. The
# first factor makes layerprof reset the state before each call, and the second refuses the point.
RESET_FACTOR = 2
REFUSAL_FACTOR = 4
MARGIN_SECONDS = 20e-6  # cold caches explain this much
# If times differ only by noise, a pair shows such a difference with a probability of at most 1/4.
REQUIRED_PAIR_COUNT = 8
MIN_PAIR_COUNT = 3  # enough if these took MAX_PAIR_SECONDS, which noise does not explain
MAX_PAIR_SECONDS = 1


class WarmUp(NamedTuple):
    call_count: int  # that precede the first steady call
    steady_seconds: float


class CallPair(NamedTuple):
    """The seconds of a call that has new work, and of one that repeats earlier work."""

    first: float
    later: float

    def differs_by(self, factor: float) -> bool:
        return self.first > factor * self.later + MARGIN_SECONDS

    def format_times(self) -> dict[str, str]:
        return {"first": format_seconds(self.first), "later": format_seconds(self.later)}


class RefusedCall(WorkerError):
    """The timed calls would not do the work of the checked call."""

    def __init__(self, reason: Reason, **fields: str) -> None:
        self._note = reason.make_note(**fields)
        super().__init__(self._note.text)

    def to_failure_note(self, context: str = "") -> Note:
        return self._note


def find_warm_up(first_times: Sequence[float], time_calls: Callable[[], list[float]]) -> WarmUp:
    """Extend `first_times`, the seconds of a process's first calls, until they are steady."""
    times = list(first_times)
    while True:
        times += (latest_times := time_calls())
        steady_seconds = statistics.median(latest_times)
        index = next(i for i, t in enumerate(times) if t <= STEADY_TIME_FACTOR * steady_seconds)
        run_length, run_seconds = len(times) - index, sum(times[index:])
        if any(run_length >= count and run_seconds >= seconds for count, seconds in STEADY_RUNS):
            return WarmUp(index, steady_seconds)


def confirm_difference(time_pair: Callable[[int], CallPair], factor: float) -> CallPair | None:
    """Return the median pair if nearly every pair differs by `factor`, and otherwise None.

    `time_pair` takes the number of the trial. One exception is allowed for every two pairs that
    differ, up to two in total.
    """
    pairs: list[CallPair] = []
    exception_count = 0
    while len(pairs) < REQUIRED_PAIR_COUNT:
        if (pair := time_pair(len(pairs) + exception_count)).differs_by(factor):
            pairs.append(pair)
        elif (exception_count := exception_count + 1) > min(len(pairs) // 2, 2):
            return None
        if len(pairs) >= MIN_PAIR_COUNT and sum(p.first for p in pairs) > MAX_PAIR_SECONDS:
            break
    return CallPair(*map(statistics.median, zip(*pairs, strict=True)))
