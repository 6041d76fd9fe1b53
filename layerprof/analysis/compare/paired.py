"""Sequential estimation of the ratio of two points that are timed in the same rounds.

Each round gives one ratio. The interval for their median is a confidence sequence based on the
sign test: it assumes no distribution and holds after all rounds simultaneously, so sampling may
stop as soon as there is a verdict.
"""

import bisect
import functools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from layerprof.analysis.compare.verdict import Verdict, is_unchanged
from layerprof.store.rows import SampleRow
from layerprof.store.run_data import RunData

# Only a slowdown well above the threshold is detected reliably, and one of 5% must be.
DEFAULT_THRESHOLD = 0.02
# A pair with fewer rounds than this may use the extended budget.
EXTENDED_BUDGET_ROUND_LIMIT = 100


class Ratio(NamedTuple):
    """The median of the per-round ratios, between the ends of its confidence interval."""

    low: float
    median: float
    high: float

    def classify(self, threshold: float) -> Verdict:
        """Return the verdict, where `threshold` is the smallest relative change that counts."""
        if self.median > 1 + threshold and self.low > 1:
            return Verdict.SLOWER
        if 1 / self.median > 1 + threshold and self.high < 1:
            return Verdict.FASTER
        if is_unchanged(self.median, self.low, self.high, threshold):
            return Verdict.SAME
        return Verdict.UNCLEAR


def estimate_ratio(
    old_times: Sequence[float], new_times: Sequence[float], pair_count: int
) -> Ratio | None:
    """Return the ratio of new to old times, or None if there are too few rounds for an interval.

    The intervals of all `pair_count` pairs of a comparison hold simultaneously at 95%.
    """
    ratios = sorted(new / old for old, new in zip(old_times, new_times, strict=True))
    if not (rank := _compute_endpoint_rank(len(ratios), pair_count)):
        return None
    return Ratio(ratios[rank - 1], statistics.median(ratios), ratios[-rank])


def has_enough_rounds(
    old_times: Sequence[float],
    new_times: Sequence[float],
    elapsed_seconds: float,
    *,
    threshold: float,
    pair_count: int,
    budget: float,
    extended_budget: float = 0,
) -> bool:
    """Return whether the pair has an interval, and either a clear verdict or no budget left.

    `extended_budget` applies to slow calls, which get few rounds within `budget` seconds.
    """
    ratio = estimate_ratio(old_times, new_times, pair_count)
    if ratio is None:
        return False
    if len(old_times) < EXTENDED_BUDGET_ROUND_LIMIT:
        budget = max(budget, extended_budget)
    return elapsed_seconds >= budget or ratio.classify(threshold) is not Verdict.UNCLEAR


@functools.cache
def _compute_endpoint_rank(round_count: int, pair_count: int) -> int:
    """Return the rank k such that the k-th smallest and k-th largest ratios bound the interval.

    Each ratio is below the true median with probability 1/2. The likelihood ratio of a uniform
    prior on that probability against 1/2 is then a martingale, and by Ville's inequality it ever
    reaches 20 × `pair_count` with probability at most 0.05 / `pair_count`.
    """

    def is_plausible(below_count: int) -> bool:
        bound = 20 * pair_count * (round_count + 1) * math.comb(round_count, below_count)
        return bool(2**round_count < bound)

    return bisect.bisect_left(range(round_count // 2), True, key=is_plausible)


def build_pairing_record(
    comparison_id: str, old_point_by_new_point: dict[int, int]
) -> dict[str, object]:
    """Return the entry of run.json that marks both runs as the sides of one comparison."""
    points = [[old, new] for new, old in old_point_by_new_point.items()]
    return {"paired": {"id": comparison_id, "points": points}}


def estimate_stored_ratios(old: RunData, new: RunData) -> dict[tuple[int, int], Ratio] | None:
    """Return the ratios by (old point, new point), or None if the runs were not paired."""
    pairing = old.run.get("paired")
    if not pairing or pairing != new.run.get("paired"):
        return None
    if old.run["fingerprint"] == new.run["fingerprint"]:
        return None
    old_times, new_times = _index_round_times(old), _index_round_times(new)
    is_swapped = old.run["side"] == "new"
    ratios = {}
    for points in pairing["points"]:
        old_point, new_point = reversed(points) if is_swapped else points
        rounds = old_times.get(old_point, {}).keys() & new_times.get(new_point, {}).keys()
        if ratio := estimate_ratio(
            [old_times[old_point][index] for index in rounds],
            [new_times[new_point][index] for index in rounds],
            len(pairing["points"]),
        ):
            ratios[old_point, new_point] = ratio
    return ratios


def _index_round_times(data: RunData) -> dict[int, dict[int, float]]:
    """Return each sample's ET by point and round."""
    return {
        point: {sample.round: sample.ET for sample in samples if sample.ET is not None}
        for point, samples in data.group_rows_by_point(SampleRow).items()
    }
