"""A standalone table has no run.json to name its parameters."""

import csv
import random

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layerprof.base.errors import InputError
from layerprof.store.reader import read_results

from ..synthetic_results import make_grid, make_point, write_run

AXES = {"tile": [4, 8, 16], "schedule": ["static", "dynamic"], "fraction": [0.25, 0.5]}
EVENTS = ["PAPI_BR_MSP", "perf::FAULTS", "INST_RETIRED"]
METRICS = ["ms", "spills", "rounded", "unused"]


def make_rows(params, threads, rng):
    rows = [make_point("baseline", count, rng.random()) for count in threads]
    for cells in make_grid(omp_threads=threads, **{name: AXES[name] for name in params}):
        time = rng.random()
        cells |= {"PAPI_BR_MSP": rng.randrange(9), "perf::FAULTS": rng.randrange(3)}
        cells |= {"INST_RETIRED": rng.randrange(10**6), "spills": 1001 + 2 * rng.randrange(400)}
        cells |= {"ms": 1000 * time, "rounded": round(1 + time, 3)}
        rows.append(make_point("tiled", cells["omp_threads"], time, **cells))
    return rows


@pytest.mark.slow
@settings(max_examples=30)
@given(
    params=st.lists(st.sampled_from(list(AXES)), unique=True),
    threads=st.sampled_from([[1], [1, 2], [1, 2, 4]]),
    seed=st.integers(0, 1000),
)
def test_the_order_of_columns_changes_nothing(tmp_path_factory, params, threads, seed):
    rng, directory = random.Random(seed), tmp_path_factory.mktemp("order")
    write_run(directory, make_rows(params, threads, rng), params, [*EVENTS, *METRICS])
    with_run_file = read_results(directory)
    (directory / "run.json").unlink()
    standalone = read_results(directory)
    with (directory / "results.csv").open() as file:
        columns = list(zip(*csv.reader(file), strict=True))
    rng.shuffle(columns)
    with (directory / "shuffled.csv").open("w") as file:
        csv.writer(file).writerows(zip(*columns, strict=True))
    shuffled = read_results(directory / "shuffled.csv")
    assert shuffled.params == standalone.params == sorted(params)
    pd.testing.assert_frame_equal(shuffled.df, standalone.df)
    derived = ["speedup", "vs_baseline"]
    pd.testing.assert_frame_equal(shuffled.df[derived], with_run_file.df[derived])


@pytest.mark.parametrize(
    ("header", "first", "second", "message"),
    [
        ("PAPI_BR_MSP", "1", "2", "line 3: the row repeats"),
        ("gflops", "1.23456789", "1.3456789", "line 3: the row repeats"),
        ("tile,area", "2,4", "4,16", "either .* could be the parameter"),
    ],
)
def test_a_measured_or_ambiguous_column_is_not_a_parameter(
    tmp_path, header, first, second, message
):
    path = tmp_path / "table.csv"
    path.write_text(f"impl,omp_threads,ET,{header}\na,1,2,{first}\na,1,3,{second}\n")
    with pytest.raises(InputError, match=message):
        read_results(path)
