"""The result of checking a point's output."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from layerprof.executors.traits import CallTraits
from layerprof.store.notes import Note


class Verdict(Enum):
    """The values are those of the column `result_check`."""

    PASSED = "passed"  # the output was compared with a reference, and agrees
    FAILED = "failed"
    NOTHING_TO_CHECK = "nothing to check"  # the call finished, but had no output to compare
    INCOMPLETE = None  # the call was not made, or did not finish


@dataclass(frozen=True)
class CheckResult:
    """An Executor's check. Unless `failure` is None, the point is not timed."""

    verdict: Verdict
    failure: Note | None = None
    traits: CallTraits | None = None  # None if the verdict is INCOMPLETE
    notes: tuple[Note, ...] = ()
    first_call_seconds: float = 0
    needs_warm_up: bool = False
    may_omit_warm_up: bool = False  # a first call only warms the caches, and faults pages in
    team_size: int | None = None  # None if it could not be observed
    bytes_moved: float | None = None
    peer_backend: str | None = None
    # The stamps of the files that the call turned out to depend on, by path.
    dependencies: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (self.verdict in (Verdict.FAILED, Verdict.INCOMPLETE)) != (self.failure is not None):
            raise ValueError(f"verdict {self.verdict.name} contradicts failure {self.failure!r}")
