"""The outcomes of comparing one point across two runs."""

from enum import StrEnum


class Verdict(StrEnum):
    """An outcome. The members are in descending order of importance."""

    FAILED = "failed"
    SLOWER = "slower"
    FASTER = "faster"
    FIXED = "fixed"
    UNCLEAR = "unclear"
    SAME = "same"

    @property
    def is_regression(self) -> bool:
        return self in (Verdict.FAILED, Verdict.SLOWER)


def is_unchanged(ratio: float, low: float, high: float, threshold: float) -> bool:
    """Return whether `ratio` is within `threshold` of 1, and `low` and `high` within twice that.

    A wider interval could hide a change, so it is not evidence that nothing changed.
    """
    return max(high, 1 / low) <= 1 + 2 * threshold and max(ratio, 1 / ratio) <= 1 + threshold
