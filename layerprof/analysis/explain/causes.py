"""The closed set of causes, and the record in which a rule reports one."""

import dataclasses
from dataclasses import dataclass
from enum import StrEnum, auto

from layerprof.analysis.explain.location import Location


class CauseKind(StrEnum):
    """Why a point takes as long as it does. The values appear in JSON and in docs/explain.md."""

    # Parallel inefficiency.
    SERIAL = auto()
    IMBALANCE = auto()
    LOCKS = auto()
    FORK_JOIN = auto()
    EXTRA_INSTRUCTIONS = auto()
    FALSE_SHARING = auto()
    TRUE_SHARING = auto()
    ATOMICS = auto()
    IDLE = auto()
    MPI = auto()
    MPI_WAITING = auto()

    # The work of each thread.
    DEPENDENCY_CHAIN = auto()
    SCALAR_CODE = auto()
    NARROW_VECTORS = auto()
    DIVISION = auto()
    DENORMALS = auto()
    BANDWIDTH = auto()
    ARITHMETIC = auto()
    CAPACITY_MISSES = auto()
    CONFLICT_MISSES = auto()
    MEMORY_STALLS = auto()
    BRANCH_MISSES = auto()
    PAGE_FAULTS = auto()
    ALLOCATION = auto()
    LIBRARY_CALL = auto()
    OUTSIDE_USER_MODE = auto()

    # The machine.
    OVERSUBSCRIPTION = auto()
    SHARED_CORES = auto()
    CLOCK = auto()

    # No cause was identified.
    UNEXPLAINED = auto()
    WITHHELD = auto()

    # With only thread 0's counts, a loss can be split only into the factors of IC × CPI × CT.
    THREAD_0_SHARE = auto()
    SLOWER_INSTRUCTIONS = auto()
    CYCLE_TIME = auto()

    @property
    def is_unexplained(self) -> bool:
        """Whether it measures a loss without identifying the mechanism."""
        return self in (
            CauseKind.UNEXPLAINED,
            CauseKind.THREAD_0_SHARE,
            CauseKind.SLOWER_INSTRUCTIONS,
            CauseKind.CYCLE_TIME,
        )

    @property
    def reported_kind(self) -> "CauseKind":
        """The kind that a diagnosis reports. The factors of IC × CPI × CT are not causes."""
        return CauseKind.UNEXPLAINED if self.is_unexplained else self

    @property
    def is_roof(self) -> bool:
        """Whether it is a peak rate of the machine, which only a different problem can avoid."""
        return self in (CauseKind.BANDWIDTH, CauseKind.ARITHMETIC)


class Evidence:
    """Base class of the measurements that support a cause. Subclasses are frozen dataclasses."""


@dataclass(frozen=True)
class Cost:
    """The part of one point's time that a rule attributes to a cause."""

    kind: CauseKind
    fraction: float  # of the point's time; an upper bound on what removing the cause saves
    evidence: Evidence
    location: Location | None = None
    uses_openmp: bool = True  # otherwise its remedy must not assume OpenMP

    def with_fraction(self, fraction: float) -> "Cost":
        """Return a copy that has `fraction`."""
        return dataclasses.replace(self, fraction=fraction)
