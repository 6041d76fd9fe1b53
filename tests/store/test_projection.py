"""The projected range, on tables whose true times follow from a known model."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layerprof.store.reader import read_frame

INSTRUCTION_COUNT = 1e9


def make_row(threads, work_time, region_time=0.0, lock_time=0.0, **cells):
    """Return a point that divides `work_time` evenly, in one region. It fits up to 2 threads."""
    row = {"impl": "a", "omp_threads": threads, "oversubscribed": threads > 2, "ET": 99.0}
    row |= {"TIC": INSTRUCTION_COUNT, "critical_IC": INSTRUCTION_COUNT / threads}
    row["sync_transfers"] = 2 * (threads + 1)
    if threads > 2:
        return row | {"contention_time": 50.0, "data_contention_time": 0.01} | cells
    time = work_time / threads + region_time + lock_time
    row |= dict.fromkeys(("ET", "ET_low", "ET_high"), time)
    return row | {"region_time": region_time, "lock_wait_time": lock_time} | cells


def project(*rows):
    last = read_frame(pd.DataFrame(rows)).df.iloc[-1]
    return last["ET_projected_low"], last["ET_projected_high"]


def test_without_a_measured_team_contention_is_estimated():
    assert project(make_row(1, 1, 0.2), make_row(4, 1)) == pytest.approx((0.45, 0.3 + 50))


@pytest.mark.parametrize("cells", [{}, {"critical_IC": None}])
def test_a_measured_team_replaces_the_estimated_cost_of_regions_and_locks(cells):
    rows = make_row(1, 1, 0.1), make_row(2, 1, 0.3, 0.06, **cells), make_row(4, 1)
    assert project(*rows) == pytest.approx((0.25 + 0.3, 0.25 + 0.36 * 5 / 3 + 0.01))


@pytest.mark.parametrize("cells", [{"cpu_wait": 0.5}, {"ET_low": None}, {"impl": "b"}])
def test_a_disturbed_team_or_another_variant_is_no_anchor(cells):
    single, projected = make_row(1, 1), make_row(4, 1)
    assert project(single, make_row(2, 1, 0.3, **cells), projected) == project(single, projected)


def test_drift_is_the_median_over_the_points_on_one_thread():
    rows = [
        make_row(1, 1, impl=impl, ET_round_min=1 / ratio, ET_round_max=ratio)
        for impl, ratio in {"a": 1.01, "b": 1.25, "c": 9}.items()
    ]
    assert project(*rows, make_row(4, 1)) == pytest.approx((0.25 / 1.25, 50.25 * 1.25))


@settings(max_examples=15)
@given(
    times=st.lists(st.floats(0.01, 10), min_size=3, max_size=3),
    threads=st.integers(3, 64),
    growth=st.floats(0, 1),
)
def test_the_range_holds_if_regions_grow_at_most_with_the_team(times, threads, growth):
    work_time, single_region_time, region_time = times
    low, high = project(
        make_row(1, work_time, single_region_time),
        make_row(2, work_time, region_time),
        make_row(threads, work_time),
    )
    true_time = work_time / threads + region_time * ((threads + 1) / 3) ** growth
    assert low <= true_time * (1 + 1e-9) and true_time <= high
