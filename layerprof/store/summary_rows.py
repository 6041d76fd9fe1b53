"""Detects a spreadsheet's row of totals or averages, which would be read as another variant."""

import re

import numpy as np
import pandas as pd

from layerprof.store.delimited import RawTable

SUMMARY_LABEL = re.compile(r"(.* )?((sub-?)?totals?|average|avg|gesamt\w*|summe)\W*", re.IGNORECASE)
# A variant may have one of these names, so its ET must also be that statistic of the other rows.
STATISTIC_LABELS = ("sum", "mean", "median", "min", "max")
TOLERANCE = 0.005  # relative; the spreadsheet may have rounded the row


def reject_summary_rows(df: pd.DataFrame, table: RawTable) -> None:
    """Raise an InputError that names the line of the first row that summarizes other rows."""
    if not {"ET", "omp_threads"} <= set(df):
        return
    is_summary = _find_sums(df)
    if "impl" in df and "status" not in df:  # a row of totals has no status, unlike a point
        labels = df["impl"].fillna("").str.lower()
        is_summary |= labels.map(lambda label: bool(SUMMARY_LABEL.fullmatch(label)))
        is_statistic = labels.isin(STATISTIC_LABELS)
        for name in STATISTIC_LABELS:
            statistic = df["ET"][~is_statistic].agg(name)
            is_summary |= (labels == name) & _is_close(df["ET"], statistic)
    is_summary &= df["omp_threads"].notna()  # the reader rejects an empty cell itself
    if is_summary.any():
        reason = (
            "the row looks like a total or an average of other rows; delete it, or rename the "
            "variant if it is one"
        )
        raise table.make_error(int(is_summary.argmax()), reason)


def _find_sums(df: pd.DataFrame) -> "pd.Series[bool]":
    """Find the rows whose threads and ET are the sums of those above or below, in any language."""
    numbers = df[["omp_threads", "ET"]].astype(float)
    sums_above = numbers.cumsum() - numbers
    sums_below = numbers.sum() - numbers - sums_above
    index = pd.Series(range(len(df)), df.index)
    is_sum = pd.Series(False, df.index)
    for sums, row_counts in ((sums_above, index), (sums_below, len(df) - 1 - index)):
        has_summed_threads = (row_counts >= 2) & (numbers["omp_threads"] == sums["omp_threads"])
        is_sum |= has_summed_threads & _is_close(numbers["ET"], sums["ET"])
    return is_sum & ~df["impl"].duplicated(keep=False) if "impl" in df else is_sum


def _is_close(
    values: "pd.Series[float]", expected: "pd.Series[float] | float"
) -> "pd.Series[bool]":
    return pd.Series(np.isclose(values, expected, rtol=TOLERANCE, atol=0), values.index)
