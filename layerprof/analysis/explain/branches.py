"""Decides whether simulated branch mispredictions account for the time of some code."""

from dataclasses import dataclass

from layerprof.analysis.explain.causes import CauseKind, Cost, Evidence
from layerprof.analysis.explain.location import Location

# Recent x86 cores lose 15 to 20 cycles on a misprediction (Fog, "The microarchitecture of Intel,
# AMD and VIA CPUs").
MISPREDICTION_CYCLES = 18
MIN_TIME_FRACTION = 0.35  # of the code's time
# With fewer measured cycles per simulated misprediction, the processor predicts better than the
# model does, for example because it has memorized the input.
MIN_CYCLES_PER_MISPREDICTION = 10


@dataclass(frozen=True)
class BranchMisses(Evidence):
    """Simulated mispredictions that can account for much of the time of some lines."""

    miss_count: float
    miss_rate: float  # per executed branch
    cycles_per_miss: float  # measured


def find_misprediction_cost(
    miss_count: float,
    branch_count: float,
    cycles: float,
    time_fraction: float,
    location: Location | None,
) -> Cost | None:
    """Judge code that takes `cycles` per call, which is `time_fraction` of the point's time."""
    if not miss_count or cycles < MIN_CYCLES_PER_MISPREDICTION * miss_count:
        return None
    fraction = min(1, MISPREDICTION_CYCLES * miss_count / cycles)
    if fraction < MIN_TIME_FRACTION:
        return None
    evidence = BranchMisses(miss_count, miss_count / branch_count, cycles / miss_count)
    return Cost(CauseKind.BRANCH_MISSES, fraction * time_fraction, evidence, location)
