"""Gives each row of a table a value from a reference row of its group."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Values = NDArray[np.float64]  # of one column; NaN is an empty cell


class GroupLookup:
    """Rows of `df` that agree in `key_columns` form a group. Empty cells agree with each other."""

    def __init__(
        self, df: pd.DataFrame, key_columns: Sequence[str], is_reference: NDArray[np.bool]
    ) -> None:
        indices: dict[tuple[int, ...], int] = {}
        keys = zip(*(pd.factorize(df[name])[0].tolist() for name in key_columns), strict=True)
        self._groups = np.array([indices.setdefault(key, len(indices)) for key in keys], int)
        self._is_reference = is_reference

    def __call__(self, values: Values) -> Values:
        """Return for each row the first non-empty value among its group's reference rows."""
        rows = np.flatnonzero(self._is_reference & ~np.isnan(values))
        groups, first_indices = np.unique(self._groups[rows], return_index=True)
        by_group = np.full(len(values), np.nan)
        by_group[groups] = values[rows[first_indices]]
        return by_group.take(self._groups)
