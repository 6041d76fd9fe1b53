"""Projects an oversubscribed point's ET onto one core per thread, from the rows of its series.

docs/projection.md describes the method. The *anchor* of a series is its measured point with the
most threads, if that has several.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from layerprof.store import columns
from layerprof.store.disturbance import MAX_CPU_WAIT
from layerprof.store.group_lookup import GroupLookup, Values


class _Projector:
    """Computes on entire columns. A value is NaN where one of its inputs is empty."""

    def __init__(self, df: pd.DataFrame, params: Sequence[str]) -> None:
        self._df = df
        series_columns = [name for name in (*columns.POINT, *params) if name != "omp_threads"]
        threads = self.get("omp_threads")
        self._is_single_thread = threads == 1
        self.at_one_thread = GroupLookup(df, series_columns, self._is_single_thread)
        can_anchor = (threads > 1) & ~df["oversubscribed"].isin([True]).to_numpy(bool)
        can_anchor &= ~np.isnan(self.get("ET_low") + self.get("ET_high") + self.get("region_time"))
        can_anchor &= ~(self.get("cpu_wait") > MAX_CPU_WAIT)
        series = [df[name] for name in series_columns]
        anchor_threads = pd.Series(threads, df.index).where(can_anchor)
        max_threads = anchor_threads.groupby(series, dropna=False).transform("max").to_numpy()
        self.at_anchor = GroupLookup(df, series_columns, can_anchor & (threads == max_threads))

    def get(self, name: str) -> Values:
        return pd.to_numeric(self._df[name], errors="coerce").to_numpy(float, na_value=np.nan)

    def compute_drift(self, round_column: str) -> float:
        """Return the median, over the 1-thread points, of `round_column` / ET; 1 without any."""
        ratios = (self.get(round_column) / self.get("ET"))[self._is_single_thread]
        ratios = ratios[np.isfinite(ratios)]
        return float(np.median(ratios)) if len(ratios) else 1.0

    def compute_range(self) -> tuple[Values, Values]:
        """Return the low and the high end, without the allowance for drift."""
        get, at_one_thread, at_anchor = self.get, self.at_one_thread, self.at_anchor
        region_fraction = np.nan_to_num(get("region_time") / get("ET"))
        sync_fraction = region_fraction + np.nan_to_num(get("lock_wait_time") / get("ET"))
        critical_count, low, high = get("critical_IC"), get("ET_low"), get("ET_high")
        single_thread_work = (
            at_one_thread(low * (1 - region_fraction) / get("TIC")) * critical_count
        )
        # A time on one thread has no cache line transfers, which `contention_time` estimates.
        unanchored_high = at_one_thread(high / get("TIC")) * critical_count + get("contention_time")
        unanchored_low = single_thread_work + self._carry_over(at_one_thread, low * region_fraction)

        # Without a simulation of the anchor, this is a lower bound on its critical path.
        min_anchor_count = np.maximum(critical_count, get("TIC") / at_anchor(get("omp_threads")))
        work_ratio = critical_count / _fill(at_anchor(critical_count), min_anchor_count)
        anchored_low = np.minimum(
            single_thread_work, at_anchor(low * (1 - sync_fraction)) * work_ratio
        ) + self._carry_over(at_anchor, low * region_fraction)
        anchor_transfers, transfers = at_anchor(get("sync_transfers")), get("sync_transfers")
        anchored_high = at_anchor(high * (1 - sync_fraction)) * work_ratio + np.where(
            anchor_transfers > 0,
            at_anchor(high * sync_fraction) * transfers / anchor_transfers
            + get("data_contention_time"),
            get("contention_time"),  # the anchor has no synchronization to measure
        )
        has_anchor = ~np.isnan(anchored_low + anchored_high)
        high = np.where(has_anchor, anchored_high, unanchored_high)
        return np.minimum(np.where(has_anchor, anchored_low, unanchored_low), high), high

    def _carry_over(self, lookup: GroupLookup, seconds: Values) -> Values:
        """Return `lookup(seconds)`, reduced in proportion for a row that synchronizes less."""
        transfers = self.get("sync_transfers")
        return np.nan_to_num(lookup(seconds) * np.minimum(1, transfers / lookup(transfers)))


def _fill(values: Values, default: Values) -> Values:
    return np.where(np.isnan(values), default, values)


def add_projected_columns(df: pd.DataFrame, params: Sequence[str]) -> pd.DataFrame:
    """Return a copy of `df` in which the columns of the projected range and its drift are set.

    A range that an earlier release stored is kept, because its row lacks the inputs of this method.
    """
    is_stored = df["ET_projected_high"].notna() & df["sync_transfers"].isna()
    is_projected = df["oversubscribed"].isin([True]) & df["critical_IC"].notna() & ~is_stored
    low = high = np.full(len(df), np.nan)
    drift_low = drift_high = 1.0
    if is_projected.any():
        projector = _Projector(df, params)
        with np.errstate(all="ignore"):
            low, high = projector.compute_range()
            drift_low = min(1, projector.compute_drift("ET_round_min"))
            drift_high = max(1, projector.compute_drift("ET_round_max"))
    has_range = is_projected.to_numpy(bool) & np.isfinite(low + high)
    return df.assign(
        ET_projected_low=np.where(
            has_range, low * drift_low, df["ET_projected_low"].where(is_stored)
        ),
        ET_projected_high=np.where(
            has_range, high * drift_high, df["ET_projected_high"].where(is_stored)
        ),
        drift_low=np.where(has_range, drift_low, np.nan),
        drift_high=np.where(has_range, drift_high, np.nan),
    )
