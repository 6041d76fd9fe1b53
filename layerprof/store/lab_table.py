"""Converts the table that the lab's tools write to layerprof's columns."""

from collections.abc import Collection

import pandas as pd

from layerprof.store.columns import LAB_VARIANTS

# The lab numbers its variants of each function from 1.
VARIANTS = {"calc_grads": LAB_VARIANTS, "activate": ("baseline",)}
IMPL_COLUMNS = {f"{function}_impl": function for function in VARIANTS}
PARAMS = ("param1", "param2", "param3", "param4")
KINDS: dict[str, type] = {**dict.fromkeys((*IMPL_COLUMNS, *PARAMS), int), "MHz": float}
TOTALS_OVER_REPS = ("ET", "IC", "misses", "cycles", "TIC", "Tmisses")


def is_lab_table(header: Collection[str]) -> bool:
    """Return whether `header` has the lab's variant columns instead of `impl`."""
    return "impl" not in header and any(name in header for name in IMPL_COLUMNS)


def convert_table(lab_table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return the table with values per call, and the names of its swept parameters."""
    df = lab_table.rename(columns={"MHz": "clock_MHz"})
    for name in df.select_dtypes("number"):
        if name in TOTALS_OVER_REPS or str(name).startswith("PAPI_"):
            df[name] = df[name].astype(float) / df["reps"].astype(float)

    impl_columns = [name for name in IMPL_COLUMNS if name in df]
    functions = df["function"] if "function" in df else [None] * len(df)
    column_by_row = [
        f"{name}_impl" if f"{name}_impl" in impl_columns else impl_columns[0] for name in functions
    ]
    df["impl"] = [
        _get_variant_name(name, df[name].iloc[index]) for index, name in enumerate(column_by_row)
    ]
    df["dtype"] = "f64"
    df["totals"] = "extrapolated"
    for count in ("IC", "misses", "cycles"):
        if count in df:
            df[f"{count}_source"] = pd.Series("papi", df.index).where(df[count].notna())

    candidates = [n for n in (*impl_columns, *PARAMS) if n in df and n not in column_by_row]
    return df, [name for name in candidates if df[name].nunique() > 1]


def _get_variant_name(column: str, number: int) -> str:
    names = VARIANTS[IMPL_COLUMNS[column]]
    return names[number - 1] if 1 <= number <= len(names) else f"impl_{number}"
