import pytest

from layerprof.sweep import usage


def test_a_single_kernel_tick_does_not_make_the_user_time_zero():
    counts = dict.fromkeys(usage.EVENTS, 0) | {"cpu_time": 0.003, "ticks": 0.004}
    times = usage.compute_usage_per_call([usage.RoundUsage(4, 0.001, counts)], elapsed_time=0.001)
    assert times.user_time > times.kernel_time > 0
    assert times.user_time + times.kernel_time + times.off_cpu_time == pytest.approx(0.001)
