import pytest

from layerprof.store.disturbance import select_undisturbed_rounds
from layerprof.store.rows import SampleRow
from layerprof.sweep import usage
from layerprof.sweep.calibration import calibrate_round
from layerprof.worker.replies import Calibration, CoreCalibration, SampleReply


@pytest.mark.parametrize(
    ("wait_seconds", "sample_seconds", "team_sleeps", "expected_pace"),
    [
        (0, [1, 1, 1], False, 5),
        (3, [2, 2, 2], False, 2.5),
        (3, [1, 1, 4], False, 5),  # the median call did not wait
        (3, [2, 2, 2], True, 5),
    ],
)
def test_waiting_for_a_cpu_lowers_the_pace(
    wait_seconds, sample_seconds, team_sleeps, expected_pace
):
    before, after = (Calibration([CoreCalibration(4e9, 5, 1 + wait)]) for wait in (0, wait_seconds))
    reply = SampleReply(sample_seconds, 1, sum(sample_seconds), before, after, readings=[])
    calibrate_round(row := SampleRow(), reply, team_sleeps)
    assert row.core_pace == expected_pace


def test_only_the_calibration_decides_whether_a_round_is_disturbed():
    undisturbed = [SampleRow(core_pace=5.0, ET=seconds) for seconds in (1, 1, 9, 1, 1)]
    assert select_undisturbed_rounds([SampleRow(core_pace=3.0, ET=1), *undisturbed]) == undisturbed


def test_some_rounds_are_always_retained():
    rounds = [SampleRow(core_pace=pace) for pace in range(1, 7)]
    assert [row.core_pace for row in select_undisturbed_rounds(rounds)] == [6, 5, 4, 3]


@pytest.mark.parametrize(("call_seconds", "expected"), [(1, 0), (2, 1)])
def test_off_cpu_time_is_that_of_the_median_call(call_seconds, expected):
    totals = dict.fromkeys(usage.EVENTS, 0) | {"cpu_time": 10}
    rounds = [usage.RoundUsage(10, call_seconds, totals)]
    assert usage.compute_usage_per_call(rounds, call_seconds).off_cpu_time == expected
