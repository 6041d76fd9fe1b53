"""How long to time a point, and the estimate of ET from its rounds. These are pure functions.

Each round is one independent value, since it has a memory placement of its own.
"""

import functools
import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from layerprof.plan.plan import Plan
from layerprof.store.disturbance import select_undisturbed_rounds
from layerprof.store.rows import SampleRow

ROUNDS_PER_BUDGET = 40
# With fewer values, even their extremes contain the median less than 95% of the time.
MIN_ROUNDS_FOR_RANK_INTERVAL = 6
# Three rounds would all fall into the rarer of two modes too often.
MIN_ROUNDS_FOR_INTERVAL = 4
# The probability that the median lies beyond one end of an interval. At 2.5% the coverage would be
# under 95%, because sampling stops at an interval that happens to be narrow.
TAIL_PROBABILITY = 0.01
WIDE_RELATIVE_ERROR = 0.1  # a point with a larger error gets the extended budget
# Rounds that span less time agree with each other even though the machine's speed drifts.
MIN_SPAN_SECONDS = 0.3


class Policy(NamedTuple):
    """When to stop timing a point."""

    precision: float  # the relative error that is sufficient
    min_rounds: int
    budget: float  # seconds
    extended_budget: float  # applies while the interval is wide, or few rounds were undisturbed


def compute_budget(plan: Plan, extended: bool = False) -> float:
    """Return the seconds for each point. By default, a longer sweep gives each point less."""
    point_count = len(plan.points)
    short_sweep_budget = max(0.8 if extended else 0.4, 1.6 / point_count)
    return plan.config.budget or min(short_sweep_budget, max(0.005, 16 / point_count))


def compute_window(plan: Plan) -> float:
    """Return the seconds of calls in one round.

    With more points, each point's rounds span enough time sooner, so each round can be shorter.
    """
    max_window = 0.25 if plan.config.budget else max(0.003, 0.04 / len(plan.points))
    return min(max_window, compute_budget(plan) / ROUNDS_PER_BUDGET)


def choose_policy(plan: Plan, is_oversubscribed: bool, is_slow: bool) -> Policy:
    config, budget = plan.config, compute_budget(plan)
    # Oversubscribed calls can be very long, and their times say little about the kernel.
    if is_oversubscribed and not (config.budget or "precision" in config.model_fields_set):
        return Policy(math.inf, 1, 0, 0)
    is_expensive = is_slow or is_oversubscribed
    min_rounds = MIN_ROUNDS_FOR_INTERVAL if is_expensive else MIN_ROUNDS_FOR_RANK_INTERVAL
    return Policy(config.precision, min_rounds, budget, compute_budget(plan, not is_oversubscribed))


def has_enough_rounds(rounds: Sequence[SampleRow], elapsed_seconds: float, policy: Policy) -> bool:
    if len(rounds) < policy.min_rounds:
        return False
    if len(rounds) < MIN_ROUNDS_FOR_INTERVAL:
        return elapsed_seconds >= policy.budget
    low, median, high = estimate_time(rounds)
    error = max(high - median, median - low) / median
    has_few_undisturbed = len(select_undisturbed_rounds(rounds)) < MIN_ROUNDS_FOR_RANK_INTERVAL
    span_seconds = (rounds[-1].at or 0) - (rounds[0].at or 0)
    if error <= policy.precision and not has_few_undisturbed and span_seconds >= MIN_SPAN_SECONDS:
        return True
    is_uncertain = error > WIDE_RELATIVE_ERROR or has_few_undisturbed
    budget = policy.extended_budget if is_uncertain else policy.budget
    if not has_few_undisturbed and _count_values_outside(len(rounds), TAIL_PROBABILITY) == 0:
        # The interval is between the extremes, so further rounds can only widen it, unless there is
        # time for enough of them to exclude one value at each end.
        counts = itertools.count(len(rounds))
        next_count = next(n for n in counts if _count_values_outside(n, TAIL_PROBABILITY))
        return elapsed_seconds * (next_count - 1) / len(rounds) >= budget
    return elapsed_seconds >= budget


def list_round_times(rounds: Sequence[SampleRow]) -> list[float]:
    return [sample.ET for sample in rounds if sample.ET is not None]


def estimate_time(rounds: Sequence[SampleRow]) -> tuple[float, float, float]:
    """Return ET_low, ET and ET_high."""
    undisturbed_times = list_round_times(select_undisturbed_rounds(rounds))
    return estimate_median(undisturbed_times, list_round_times(rounds))


def estimate_median(
    undisturbed_values: Sequence[float], all_values: Sequence[float]
) -> tuple[float, float, float]:
    """Return the low end, the median and the high end of a quantity that each round measured."""
    low, median, high = compute_median_interval(undisturbed_values, TAIL_PROBABILITY)
    if len(all_values) < MIN_ROUNDS_FOR_RANK_INTERVAL:
        return low, median, high
    # One outlier among a few undisturbed rounds must not widen it beyond all observed values.
    return max(low, min(all_values)), median, min(high, max(all_values))


def compute_median_interval(values: Sequence[float], tail: float) -> tuple[float, float, float]:
    """Return the low end, the median and the high end, for at least two values.

    Each end misses the true median with probability `tail`, or 1.6% for the extremes of six values.
    Six or more values give the distribution-free interval between two order statistics. Fewer give
    Student's interval of their logarithms, or of the values themselves unless all are positive.
    """
    ordered, median = sorted(values), statistics.median(values)
    if len(ordered) >= MIN_ROUNDS_FOR_RANK_INTERVAL:
        index = _count_values_outside(len(ordered), tail)
        return ordered[index], median, ordered[-1 - index]
    scale = compute_t_quantile(len(ordered) - 1, tail) / math.sqrt(len(ordered))
    if ordered[0] > 0:
        factor = math.exp(scale * statistics.stdev(map(math.log, ordered)))
        low, high = median / factor, median * factor
    else:
        margin = scale * statistics.stdev(ordered)
        low, high = median - margin, median + margin
    # Student's interval alone can miss the rarer of two modes.
    return min(ordered[0], low), median, max(ordered[-1], high)


@functools.cache
def compute_t_quantile(degrees_of_freedom: int, tail: float) -> float:
    """Return the t that Student's distribution exceeds with probability `tail`.

    This inverts by bisection the closed forms of P(|T| < t) for 1 to 4 degrees of freedom, in terms
    of angle = atan(t / sqrt(degrees_of_freedom)) (Abramowitz and Stegun, 26.7.3 and 26.7.4).
    """
    low, high = 0.0, math.pi / 2
    while low < (angle := (low + high) / 2) < high:
        sine, cosine = math.sin(angle), math.cos(angle)
        probability = {
            1: 2 / math.pi * angle,
            2: sine,
            3: 2 / math.pi * (angle + sine * cosine),
            4: sine * (1 + cosine**2 / 2),
        }[degrees_of_freedom]
        low, high = (angle, high) if probability < 1 - 2 * tail else (low, angle)
    return math.sqrt(degrees_of_freedom) * math.tan(angle)


@functools.cache
def _count_values_outside(count: int, tail: float) -> int:
    """Return how many of `count` values lie beyond each end, by the binomial distribution."""
    cumulative_counts = itertools.accumulate(math.comb(count, k) for k in range(count // 2))
    return max(0, sum(outcomes / 2**count <= tail for outcomes in cumulative_counts) - 1)
