import contextlib
import csv
import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerprof import InputError
from layerprof.store import columns, formulas
from layerprof.store.baseline import Baselines
from layerprof.store.cells import from_cell
from layerprof.store.writer import format_csv


def derive_columns(rows, params=(), **metrics):
    df = pd.DataFrame(rows).reindex(columns=[*columns.RESULTS, *params])
    return formulas.compute_derived_columns(df, params, metrics)


positive = st.floats(1e-9, 1e12)


@pytest.mark.slow
@given(positive, positive, positive)
def test_time_is_instructions_times_cpi_times_cycle_time(et, ic, cycles):
    row = derive_columns([{"ET": et, "IC": ic, "cycles": cycles}]).iloc[0]
    assert row["IC"] * row["CPI"] * row["CT"] == pytest.approx(et)


def test_speedup_is_against_the_same_variant_and_settings():
    names = ("impl", "omp_threads", "tile", "ET")
    rows = [
        ("baseline", 1, None, 12),
        ("t", 1, 4, 6),
        ("t", 2, 4, 3),
        ("t", 1, 8, 8),
        ("t", 2, 8, 2),
    ]
    df = derive_columns([dict(zip(names, row, strict=True)) for row in rows], ["tile"])
    assert list(df["speedup"]) == [1, 1, 2, 1, 4]
    assert list(df["efficiency"]) == [1, 1, 1, 1, 2]
    assert list(df["vs_baseline"]) == [1, 2, 4, 1.5, 6]


def compare_to_baseline(names, rows, params=(), problem_params=None):
    cells = [dict(zip(names, row, strict=True), point=k) for k, row in enumerate(rows)]
    df = pd.DataFrame(cells).reindex(columns=[*columns.RESULTS, *params])
    df = formulas.compute_derived_columns(df[::-1], params, {}, problem_params).sort_values("point")
    return list(df["vs_baseline"].fillna(0)), Baselines(df, params, problem_params).describe()


@pytest.mark.parametrize("axis", ["flags", "isa", "bind", "wait_policy", "tile"])
def test_a_problem_has_one_baseline_whatever_is_swept(axis):
    rows = [("baseline", "z", 8), ("baseline", "a", 4), ("user", "a", 2), ("tuned", None, 1)]
    assert compare_to_baseline(("impl", axis, "ET"), rows, ["tile"], []) == (
        [1, 2, 4, 8],
        f"vs_baseline is against baseline with {axis} = z.",
    )


@pytest.mark.parametrize("problem_params", [["n"], None])
def test_each_size_has_its_own_baseline(problem_params):
    rows = [("baseline", 1, 8), ("user", 1, 4), ("baseline", 2, 30), ("user", 2, 10)]
    assert compare_to_baseline(("impl", "n", "ET"), rows, ["n"], problem_params) == (
        [1, 2, 1, 3],
        "",
    )


def test_no_other_row_replaces_a_baseline_that_failed():
    rows = [("baseline", "-O0", None), ("baseline", "-O3", 4), ("user", "-O3", 2)]
    assert compare_to_baseline(("impl", "flags", "ET"), rows)[0] == [0, 0, 0]


def test_an_undefined_value_is_empty():
    rows = [{"omp_threads": 2, "ET": 1, "IC": 0, "cycles": 5}]
    row = derive_columns(
        rows, a="misses ** 0", b="9 ** 9 ** 9", c="max(misses, 1)", d="log(-ET)"
    ).iloc[0]
    assert all(math.isnan(row[name]) for name in ("CPI", "speedup", "a", "b", "c", "d"))


def test_a_metric_may_use_earlier_ones():
    row = derive_columns(
        [{"IC": 2000, "misses": 10}], mpki="1e3 * misses / 'IC'", twice="2 * mpki"
    ).iloc[0]
    assert (row["mpki"], row["twice"]) == (5, 10)
    assert formulas.find_input_columns("twice", {"mpki": "misses / CPI", "twice": "2 * mpki"}) == {
        "misses",
        "cycles",
        "IC",
    }


@pytest.mark.parametrize(
    "formula",
    [
        "open('x')",
        "IC.real",
        "IC[0]",
        "lambda: 1",
        "IC if IC else 1",
        "",
        "min(IC)",
        "-" * 900 + "1",
    ],
    ids=lambda text: text[:20],
)
def test_only_arithmetic_is_accepted(formula):
    with pytest.raises(InputError, match="is not valid"):
        formulas.parse_formula(formula, ["IC"])


@pytest.mark.slow
@given(st.lists(st.sampled_from([*"+-*/(),'.", "**", "IC", "2", "1e999", "max", " "])).map("".join))
def test_any_formula_is_rejected_or_gives_a_finite_or_empty_value(formula):
    with contextlib.suppress(InputError):
        assert not math.isinf(derive_columns([{"IC": 3}], x=formula)["x"][0])


@given(st.text(min_size=1).filter(str.isprintable))
def test_text_comes_back_from_a_cell_and_is_never_a_formula(text):
    ((cell,),) = csv.reader([format_csv([[text]])])
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert from_cell(cell) == text
