"""Projected times, and L2 and L3 misses. No assertion depends on the machine's speed."""

import os
from pathlib import Path

import pytest

import layerprof

pytestmark = pytest.mark.slow
KERNELS_FILE = Path(__file__).with_name("critical_paths.cpp")
CACHES = {
    "l1": {"size": "4 KiB"},
    "l2": {"size": "64 KiB"},
    "l3": {"size": "1 MiB", "ways": 16},
}


@pytest.fixture(scope="module")
def projected(tmp_path_factory):
    """A sweep on one CPU, which four threads oversubscribe on any machine."""
    original_cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(original_cpus)})
    try:
        out, keys = tmp_path_factory.mktemp("out"), {"threads": [1, 4], "budget": 0.01}
        results = layerprof.run(
            kernels=[KERNELS_FILE], counters="simulated", out=out, progress=False, **keys
        )
    finally:
        os.sched_setaffinity(0, original_cpus)
    return results.df.set_index(["impl", "omp_threads"])


@pytest.mark.parametrize(
    ("impl", "fraction"),
    [("baseline", 1), ("even", 1 / 4), ("half_serial", 5 / 8), ("locked", 1), ("alternating", 1)],
)
def test_the_critical_path_is_the_known_fraction_of_the_work(projected, impl, fraction):
    row = projected.loc[impl, 4]
    assert row["critical_IC"] / row["TIC"] == pytest.approx(fraction, rel=0.05)


def test_the_range_starts_from_one_threads_rate_and_adds_the_costs(projected):
    one, four = projected.loc["even", 1], projected.loc["even", 4]
    region_time = one["region_time"] * one["ET_low"] / one["ET"]
    expected_low = four["drift_low"] * ((one["ET_low"] - region_time) / 4 + region_time)
    assert four["ET_projected_low"] == pytest.approx(expected_low, rel=0.05)
    assert 0 <= one["region_time"] <= one["ET"]  # the observer clamps its times at 0
    assert four["sync_transfers"] == 10  # one region, whose two barriers move five lines each
    assert four["contention_time"] >= four["region_latency"] + 10 * four["line_latency"] > 0
    expected_high = four["drift_high"] * (one["ET_high"] / 4 + four["contention_time"])
    assert four["ET_projected_high"] == pytest.approx(expected_high, rel=0.05)
    assert projected.xs(1, level="omp_threads")["ET_projected_low"].isna().all()


def test_a_point_that_cannot_be_projected_has_a_note(projected):
    row = projected.loc["std_thread", 4]
    assert row[["critical_IC", "ET_projected_low", "ET_projected_high"]].isna().all()
    # The translator simulates any thread, but only OpenMP's report their synchronization.
    is_translated = row["IC_source"] == "translated"
    cause = "its regions and barriers were not counted" if is_translated else "the simulation did"
    assert f"no projection: {cause}" in row["note"]


@pytest.mark.parametrize(
    ("outputs", "caches", "l2", "l3"),
    [(16, "warm", 0, 0), (16, "cold", 1, 1), (256, "warm", 1, 0), (2048, "warm", 1, 1)],
)
def test_weights_miss_in_the_caches_that_cannot_hold_them(measure, outputs, caches, l2, l3):
    model = {"input": [256], "layers": [{"type": "fc", "outputs": outputs}]}
    keys = {"function": "activate", "batch": 1, "cache": CACHES, "caches": caches}
    (row,) = measure(model=model, counters="simulated", **keys)[0]["results"]
    line_count = 256 * (outputs + 1) * 8 / 64  # the weights and the input
    assert row["L2_misses"] / line_count == pytest.approx(l2, abs=0.25)
    assert row["L3_misses"] / line_count == pytest.approx(l3, abs=0.25)
