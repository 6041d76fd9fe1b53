"""Diagnoses a hot loop from its machine code, and from the samples and counts of its lines."""

import dataclasses
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from layerprof.analysis.explain.branches import find_misprediction_cost
from layerprof.analysis.explain.causes import CauseKind, Cost, Evidence
from layerprof.analysis.explain.location import Location
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.explain.roofline import NEAR_ROOF_FRACTION, compute_bandwidth_fraction
from layerprof.analysis.ratios import is_far_from_one
from layerprof.store.rows import LineRow, LoopRow, TimedRow

ISSUE_WIDTH = 4  # instructions per cycle that any recent core sustains
ARITHMETIC_UNIT_COUNT = 2
DIVIDER_CYCLES, DIVIDER_BYTES = 4, 16  # the divider starts one operation of this width per interval
MAX_THROUGHPUT_BOUND_CPI = 0.6  # up to this CPI, the instruction count limits a loop
MAX_ARITHMETIC_BOUND_CPI = 1.5  # the same for a branch-free arithmetic loop with no memory stalls
MAX_BACK_EDGE_CYCLES = 2.5  # a loop of a few instructions may need this long for its taken branch
MIN_STALLED_CPI = 2  # no dependency chain of simple operations reaches this

# A dependency chain is reported if its latency exceeds the loop's throughput bound by this factor.
# The factor is larger for vector code, where wider vectors would shorten the chain too.
MIN_CHAIN_RATIO = 1.4
MIN_VECTOR_CHAIN_RATIO = 1.8

# An iteration may exceed the chain's estimated latency by this factor, because latencies differ
# between processors. A slower loop has another bottleneck. The strict tolerance applies unless
# more than MIN_CHAIN_SAMPLE_FRACTION of the samples are on the chain, and the loose one if most are
# on its arithmetic.
STRICT_CHAIN_TOLERANCE, CHAIN_TOLERANCE, LOOSE_CHAIN_TOLERANCE = 1.15, 1.6, 2.2
MIN_CHAIN_SAMPLE_FRACTION = 0.3
LATENCY_ERROR = 4 / 3  # the most by which a processor's latencies exceed those of toolchain/x86.py

# Upper bounds on the cycles that a miss adds to a hit in that level, address translation included.
MAX_MISS_CYCLES = {"Tmisses": 20, "L2_misses": 100, "L3_misses": 600}

# Fractions of a loop's time.
MAJORITY = 0.5
LARGE_MAJORITY = 0.7

# A loop without per-line counts gets the point's CPI if it takes this fraction of the time.
MIN_DOMINANT_LOOP_FRACTION = 0.8
MAX_LEARNABLE_BRANCHES = 50_000  # per call
ACCUMULATION_CHAIN = re.compile(r"(\d+ )?v?(add|sub|fn?m(add|sub)231)[sp][sd]")


@dataclass(frozen=True)
class DependencyChain(Evidence):
    """A loop-carried dependency whose latency matches the time of an iteration."""

    operations: str  # the instruction mnemonics
    estimated_cycles: float
    iteration_cycles: float | None  # None if the loop's instructions were not counted
    sample_fraction: float  # of the loop's samples, on the chain
    is_scalar_sum: bool
    has_vector_operations: bool


@dataclass(frozen=True)
class CacheMisses(Evidence):
    """Simulated L1 misses that can account for a loop's stalls."""

    miss_count: float
    cycles_per_miss: float
    load_fraction: float  # of the loop's samples
    is_streaming: bool  # the misses are about those that the problem's data requires
    conflict_fraction: float | None  # of the misses, if they are the majority


@dataclass(frozen=True)
class MemoryStalls(Evidence):
    """A high CPI with samples on loads and stores, in code whose misses were not simulated."""

    cpi: float
    load_fraction: float


@dataclass(frozen=True)
class Divisions(Evidence):
    sample_fraction: float
    busy_fraction: float  # of an iteration, in which the divider is estimated to be busy


@dataclass(frozen=True)
class VectorWidth(Evidence):
    """A loop that is bound by throughput, and does not use the machine's widest vectors."""

    instruction_count: int
    iteration_cycles: float
    vector_bytes: int | None  # None for scalar code
    widest_bytes: int


@dataclass(frozen=True)
class UnexplainedLoop(Evidence):
    time_fraction: float
    cpi: float | None
    has_branches: bool
    load_fraction: float | None  # of the loop's samples, if they are the majority


class HotLoop:
    """One row of loops.csv, joined with the source lines that its code comes from."""

    def __init__(self, index: ResultsIndex, point: TimedRow, row: LoopRow) -> None:
        self._index, self._point, self.row = index, point, row
        self.seconds = row.time or 0
        self.line_numbers = set(map(int, (row.lines or "").split()))
        self._time_fraction = self.seconds / index.compute_thread_seconds(point)
        self._clock_hz = (point.clock_MHz or 0) * 1e6
        self._cycles_per_call = self.seconds * self._clock_hz
        self._location = Location.from_row(row)
        self._instruction_count = row.instructions or 0
        self._scalar_count = row.scalar_operations or 0
        self._vector_count = row.vector_operations or 0
        self._branch_count = row.branches or 0
        self._lines = [
            line
            for line in index.get_lines(point)
            if line.file == row.file and line.line in self.line_numbers
        ]

    def find_cost(self) -> Cost | None:
        """Return the loop's bottleneck; None if it is efficient, or if atomics dominate it."""
        if self.sum_lines("atomic_time") > MAJORITY * self.seconds:
            return None
        cost = (
            self._check_dependency_chain()
            or self._check_branch_misses()
            or self._check_misses()
            or self._check_divisions()
            or self._check_vector_width()
        )
        is_throughput_bound = self._cpi is not None and self._cpi <= MAX_THROUGHPUT_BOUND_CPI
        if cost or (is_throughput_bound and self._vector_count):
            return cost
        load_fraction = self._load_fraction if self._load_fraction >= MAJORITY else None
        evidence = UnexplainedLoop(
            min(1, self._time_fraction), self._cpi, bool(self._branch_count), load_fraction
        )
        return Cost(CauseKind.UNEXPLAINED, self._time_fraction, evidence, self._location)

    @property
    def has_learnable_branches(self) -> bool:
        """Whether a branch predictor could memorize the outcome of every branch in a call."""
        iteration_count = self._cycles_per_call / (self._cpi or 1) / self._instruction_count
        branch_count = iteration_count * self._branch_count
        return self._time_fraction > MAJORITY and 0 < branch_count < MAX_LEARNABLE_BRANCHES

    def sum_lines(self, column: str) -> float:
        return float(sum(line.get_value(column) or 0 for line in self._lines))

    @property
    def _load_fraction(self) -> float:
        return (self.row.load_time or 0) / self.seconds

    @cached_property
    def _cpi(self) -> float | None:
        """None if instructions were not counted, or if the count would include a callee's."""
        seconds = self.sum_lines("time")
        count = sum(line.instruction_count for line in self._lines)
        if not self._lines and self._time_fraction > MIN_DOMINANT_LOOP_FRACTION:
            seconds, count = self._index.compute_thread_seconds(self._point), self._point.TIC or 0
        is_known = seconds and count and self._cycles_per_call and not self.row.calls
        return seconds * self._clock_hz / count if is_known else None

    @cached_property
    def _miss_count(self) -> float:
        """L1 misses not due to sharing. Loops on one line divide its misses by their time."""
        fraction = min(1, self.seconds / (self.sum_lines("time") or 1))
        sharing = sum(self.sum_lines(f"simulated_{kind}_sharing") for kind in ("true", "false"))
        return fraction * (self.sum_lines("simulated_misses") - sharing)

    @cached_property
    def _can_misses_dominate(self) -> bool:
        """L2 and L3 misses are known only for the entire call, so any may be in this loop."""
        max_cycles: float = sum(
            min(self._miss_count, self._point.get_value(column) or 0) * cycles
            for column, cycles in MAX_MISS_CYCLES.items()
        )
        return max_cycles >= MAJORITY * self._cycles_per_call

    @property
    def _has_frequent_misses(self) -> bool:
        return self._miss_count * MAX_MISS_CYCLES["Tmisses"] > self._cycles_per_call

    @property
    def _is_simulated(self) -> bool:
        return bool(self._index.get_thread_values(self._point, "simulated_accesses"))

    @property
    def _min_iteration_cycles(self) -> float:
        """The throughput bound: the cycles of an iteration that never stalls."""
        operation_count = self._scalar_count + self._vector_count
        issue_cycles = self._instruction_count / ISSUE_WIDTH
        return max(issue_cycles, operation_count / ARITHMETIC_UNIT_COUNT, self._divider_cycles)

    @property
    def _divider_cycles(self) -> float:
        part_count = max(1, (self.row.vector_bytes or 0) / DIVIDER_BYTES)
        return (self.row.divisions or 0) * part_count * DIVIDER_CYCLES

    @property
    def _is_streaming(self) -> bool:
        """Whether a call fetches about the bytes that the problem requires, sequentially."""
        point = self._point
        fetched_bytes = (point.Tmisses or 0) * self._index.cache_line_bytes
        if not (point.bytes and fetched_bytes) or is_far_from_one(fetched_bytes / point.bytes, 0.5):
            return False
        # Sequential scalar code accesses each cache line several times.
        accesses = self._index.sum_threads(point, "simulated_accesses")
        is_sequential = bool(self._vector_count) or accesses / (point.Tmisses or 1) >= 4
        return is_sequential and compute_bandwidth_fraction(point) > NEAR_ROOF_FRACTION / 2

    def _check_dependency_chain(self) -> Cost | None:
        latency = self.row.chain_cycles
        min_ratio = MIN_VECTOR_CHAIN_RATIO if self._vector_count else MIN_CHAIN_RATIO
        min_latency = self._min_iteration_cycles * min_ratio
        sample_fraction = (self.row.chain_time or 0) / self.seconds
        is_on_arithmetic = sample_fraction - self._load_fraction > LARGE_MAJORITY
        # Such samples also support a chain whose estimated latency is somewhat too low.
        has_support = is_on_arithmetic and self._cpi is not None
        if not latency or latency * (LATENCY_ERROR if has_support else 1) < min_latency:
            return None
        iteration_cycles = None if self._cpi is None else self._cpi * self._instruction_count
        if iteration_cycles is None:
            if sample_fraction < LARGE_MAJORITY or self._load_fraction > MAJORITY:
                return None
        else:
            tolerance = STRICT_CHAIN_TOLERANCE
            if is_on_arithmetic:
                tolerance = LOOSE_CHAIN_TOLERANCE
            elif sample_fraction > MIN_CHAIN_SAMPLE_FRACTION:
                tolerance = CHAIN_TOLERANCE
            # Consecutive executions of a short loop overlap, so it can be faster than its chain.
            if not max(min_latency, latency / 2) <= iteration_cycles <= tolerance * latency:
                return None
        operations = self.row.chain or ""
        evidence = DependencyChain(
            operations,
            latency,
            iteration_cycles,
            sample_fraction,
            is_scalar_sum=bool(ACCUMULATION_CHAIN.fullmatch(operations) and self._scalar_count),
            has_vector_operations=bool(self._vector_count),
        )
        chain_row = dataclasses.replace(self.row, line=self.row.chain_line or self.row.line)
        location = Location.from_row(chain_row)
        return Cost(CauseKind.DEPENDENCY_CHAIN, self._time_fraction, evidence, location)

    def _check_branch_misses(self) -> Cost | None:
        """Loops on one line divide its branches by their time."""
        fraction = min(1, self.seconds / (self.sum_lines("time") or 1))
        return find_misprediction_cost(
            fraction * self.sum_lines("simulated_branch_misses"),
            fraction * self.sum_lines("executed_branches"),
            self._cycles_per_call,
            self._time_fraction,
            self._location,
        )

    def _check_misses(self) -> Cost | None:
        # If misses are rare, more of the samples must be on loads and stores.
        min_load_fraction = MAJORITY if self._has_frequent_misses else LARGE_MAJORITY
        if self._cpi is None or self._load_fraction < min_load_fraction:
            return None
        min_cycles = max(self._min_iteration_cycles, self.row.chain_cycles or 0)
        stall_fraction = 1 - min_cycles / (self._cpi * self._instruction_count)
        if stall_fraction < MAJORITY:
            return None
        fraction = self._time_fraction * stall_fraction
        if not self._is_simulated:
            # Samples also accumulate on the load that follows a mispredicted branch.
            if self._cpi < MIN_STALLED_CPI * (1 + self._branch_count):
                return None
            stalls = MemoryStalls(self._cpi, self._load_fraction)
            return Cost(CauseKind.MEMORY_STALLS, fraction, stalls, self._location)
        if not self._can_misses_dominate:
            return None
        conflicts = self.sum_lines("simulated_conflict") / self.sum_lines("simulated_misses")
        kind = CauseKind.CONFLICT_MISSES if conflicts > MAJORITY else CauseKind.CAPACITY_MISSES
        if self._is_streaming:
            kind = CauseKind.BANDWIDTH
        evidence = CacheMisses(
            self._miss_count,
            self._cycles_per_call / self._miss_count,
            self._load_fraction,
            is_streaming=kind is CauseKind.BANDWIDTH,
            conflict_fraction=conflicts if kind is CauseKind.CONFLICT_MISSES else None,
        )
        return Cost(kind, fraction, evidence, self._location)

    def _check_divisions(self) -> Cost | None:
        """Samples may fall at the instructions that use a quotient, so throughput counts too."""
        sample_fraction = (self.row.divide_time or 0) / self.seconds
        iteration_cycles = (self._cpi or math.inf) * self._instruction_count
        busy_fraction = min(1, self._divider_cycles / iteration_cycles)
        if max(sample_fraction, busy_fraction) < MAJORITY:
            return None
        fraction = self._time_fraction * max(sample_fraction, busy_fraction)
        evidence = Divisions(sample_fraction, busy_fraction)
        return Cost(CauseKind.DIVISION, fraction, evidence, self._location)

    def _check_vector_width(self) -> Cost | None:
        """Wider vectors help only a loop that does not stall on memory."""
        widest_bytes = self.row.widest_bytes
        if self._cpi is None or not widest_bytes:
            return None
        is_in_core = self._is_simulated and not self._can_misses_dominate
        is_in_core |= self._load_fraction < MAJORITY / 2
        is_arithmetic = 3 * (self._scalar_count + self._vector_count) >= self._instruction_count
        is_arithmetic_bound = is_in_core and is_arithmetic and not self._branch_count
        max_cpi = MAX_ARITHMETIC_BOUND_CPI if is_arithmetic_bound else MAX_THROUGHPUT_BOUND_CPI
        if self._cpi > max(max_cpi, MAX_BACK_EDGE_CYCLES / self._instruction_count):
            return None
        if self._scalar_count > self._vector_count or not self._vector_count:
            if self._branch_count and not self._scalar_count:
                return None  # searching or parsing, which rarely vectorizes
            if self._has_frequent_misses and not is_in_core:
                return None  # either the misses or the width could be the bottleneck
            kind, vector_bytes = CauseKind.SCALAR_CODE, None
        elif (vector_bytes := self.row.vector_bytes or 0) < widest_bytes:
            kind = CauseKind.NARROW_VECTORS
        else:
            return None
        used_bytes = vector_bytes or self.row.element_bytes or 1
        # Fused multiply-adds can halve the operation count too.
        fraction = self._time_fraction * (1 - used_bytes / widest_bytes / 2)
        evidence = VectorWidth(
            self._instruction_count, self._cpi * self._instruction_count, vector_bytes, widest_bytes
        )
        return Cost(kind, fraction, evidence, self._location)


def iter_hot_loops(index: ResultsIndex, point: TimedRow) -> Iterator[HotLoop]:
    """Yield the point's hot loops, except those in libraries, whose time is reported by library."""
    return (HotLoop(index, point, row) for row in index.get_loops(point) if not is_in_library(row))


def is_in_library(row: LineRow | LoopRow) -> bool:
    """Return whether the code is in the Python interpreter or a library without line tables."""
    is_python = (row.library or "").startswith(("python", "libpython"))
    return is_python or (not row.line and ".so" in row.file)
