"""The cores of the machine that a run was measured on, and which of them a team can occupy."""

from typing import Any, NamedTuple, Self

from layerprof.store.rows import PointRow


class Topology(NamedTuple):
    """Counts from `machine` in run.json. A count that is not stored is 0."""

    core_count: int
    performance_core_count: int  # less than `core_count` on a hybrid processor

    @classmethod
    def from_run(cls, run: dict[str, Any]) -> Self:
        machine = run.get("machine", {})
        core_count = int(machine.get("cores", 0))
        return cls(core_count, int(machine.get("performance_cores") or core_count))

    def shares_cores(self, row: PointRow) -> bool:
        """Return whether the point has more threads than the machine has cores."""
        return 0 < self.core_count < _count_threads(row)

    def fits_performance_cores(self, row: PointRow) -> bool:
        """Return whether the machine has a performance core for each of the point's threads."""
        return not 0 < self.performance_core_count < _count_threads(row)

    def may_mix_core_types(self, row: PointRow) -> bool:
        """Return whether a thread of the point may run on an efficiency core."""
        is_hybrid = self.performance_core_count < self.core_count
        is_scattered = row.bind == "none" or (row.bind == "spread" and _count_threads(row) > 1)
        return is_hybrid and (is_scattered or not self.fits_performance_cores(row))


def _count_threads(row: PointRow) -> int:
    return row.omp_threads * (row.ranks or 1)
