"""An address axis that omits long unaccessed ranges, such as those between threads' blocks."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from layerprof.base.units import BYTE_UNITS

IntArray = NDArray[np.int64]
MAX_SEGMENTS = 8
MIN_GAP_BYTES = 1024  # only a longer gap can be omitted
MIN_SAMPLE_COUNT = 200  # with fewer samples, long gaps may be artifacts of the sampling


class AddressAxis:
    """A piecewise linear mapping from byte offsets to positions between 0 and `length`."""

    def __init__(self, offsets: IntArray, line_size: int) -> None:
        self.line_size = line_size
        line_offsets = np.unique(offsets // line_size * line_size)
        gaps = np.diff(line_offsets)
        break_count = _count_breaks(gaps, len(offsets))
        break_indices = np.sort(np.argsort(-gaps, kind="stable")[:break_count])
        self._starts = np.append(line_offsets[:1], line_offsets[break_indices + 1])
        self._stops = np.append(line_offsets[break_indices], line_offsets[-1:]) + line_size
        if len(line_offsets) and self._starts[0] < (self._stops[0] - self._starts[0]) / 10:
            self._starts[0] = 0
        sizes = self._stops - self._starts
        self._spacing = int(sizes.sum() / 30 / line_size + 1) * line_size
        self._positions = np.cumsum(sizes + self._spacing) - sizes - self._spacing
        self.length = max(int(sizes.sum()) + self._spacing * break_count, line_size)

    def to_positions(self, offsets: IntArray) -> IntArray:
        """Map `offsets`, which must lie within the axis's segments, to positions."""
        segments = np.searchsorted(self._starts, offsets, side="right") - 1
        return np.asarray(offsets - self._starts[segments] + self._positions[segments])

    def get_break_positions(self) -> list[float]:
        """Return the position midway between each two adjacent segments."""
        return [position - self._spacing / 2 for position in self._positions[1:]]

    def get_tick_offsets(self) -> IntArray:
        """Return multiples of a power of 2 for a single segment, or else the segments' starts."""
        if len(self._starts) != 1:
            has_space = np.diff(self._positions, prepend=-self.length) > self.length / 12
            return np.asarray(self._starts[has_space])
        step = 2 ** math.ceil(math.log2(self.length / 5))
        return np.arange(-(-self._starts[0] // step) * step, self._stops[0] + 1, step)

    @staticmethod
    def format_offsets(offsets: IntArray) -> list[str]:
        """Format ascending `offsets` in one unit, with enough digits to distinguish them."""
        power = int(math.log2(max([1, *offsets])) / 10)
        values = offsets / 1024**power
        min_step = min((high - low for low, high in itertools.pairwise(values)), default=1)
        digits = max(0, math.ceil(-math.log10(min_step / 10)))
        return [
            f"{round(value, digits):.10g} {BYTE_UNITS[power]}" if value else "0" for value in values
        ]


def _count_breaks(gaps: IntArray, sample_count: int) -> int:
    """Return the largest n such that each of the n longest gaps exceeds the sum of the others."""
    longest_gaps = np.sort(gaps)[::-1][: MAX_SEGMENTS - 1]
    remaining_lengths = gaps.sum() - np.cumsum(longest_gaps)
    indices = np.flatnonzero(longest_gaps > np.maximum(remaining_lengths, MIN_GAP_BYTES))
    return int(indices[-1]) + 1 if len(indices) and sample_count >= MIN_SAMPLE_COUNT else 0
