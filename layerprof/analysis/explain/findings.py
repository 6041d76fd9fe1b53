"""The base type of findings, and the scope that a finding applies to."""

from dataclasses import dataclass

from layerprof.store.cases import Case


class FindingData:
    """Base class of findings. Subclasses are frozen dataclasses of rows, numbers and enums."""


@dataclass(frozen=True)
class ScopedFinding:
    """A finding, with the case and the variant that it applies to."""

    data: FindingData
    case: Case | None = None  # None if it applies to the entire run
    impl: str = ""  # empty unless it applies to one variant
