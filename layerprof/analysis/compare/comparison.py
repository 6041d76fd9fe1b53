"""The result of comparing two runs."""

from dataclasses import dataclass
from pathlib import Path

from layerprof.analysis.compare.changes import Change, UndecidedReason
from layerprof.analysis.compare.differences import RunDifferences


@dataclass(frozen=True)
class Comparison:
    """The change in each point, and the other differences between the two runs."""

    changes: list[Change]
    threshold: float
    only_old: list[str]  # the names of the points that have no match in the new run
    only_new: list[str]
    undecided: dict[str, UndecidedReason]  # by point name
    differences: RunDifferences
    paired: bool  # both runs were timed in the same rounds
    old_directory: Path | None
    new_directory: Path | None

    @property
    def regressed(self) -> bool:
        """Whether any point is slower or has failed."""
        return any(change.verdict.is_regression for change in self.changes)

    @property
    def inconclusive(self) -> bool:
        """Whether a regression was neither shown nor ruled out."""
        return bool(self.undecided) and not self.regressed

    @property
    def exit_status(self) -> int:
        """1 for a regression, 3 if inconclusive, and otherwise 0."""
        return 1 if self.regressed else 3 if self.inconclusive else 0
