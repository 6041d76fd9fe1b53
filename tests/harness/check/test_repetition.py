"""Every timed call of a kernel repeats the checked work, and none includes one-time set-up."""

from pathlib import Path

import pytest

from layerprof.store.notes import Reason
from layerprof.sweep.timing import PointTimer

from ...point_tables import get_reasons

pytestmark = pytest.mark.slow
WORK_SECONDS, SET_UP_SECONDS = 0.02, 0.1  # as in repetition.cpp


def test_state_from_earlier_calls_is_reset_or_fails_the_point(measure, monkeypatch):
    monkeypatch.setattr(PointTimer, "is_finished", lambda timer: True)
    keys = {"model": None, "impl": "all", "counters": "time", "races": False}
    points = measure(kernels=Path(__file__).with_name("repetition.cpp"), **keys)
    tables = {point["results"][0]["impl"]: point for point in points}

    assert Reason.SET_UP_AGAIN not in get_reasons(tables["baseline"])
    assert tables["sets_up_three_times"]["samples"][0]["ET_min"] < SET_UP_SECONDS
    assert tables["sorts_scratch"]["samples"][0]["ET_min"] > 0.9 * WORK_SECONDS
    assert get_reasons(tables["caches_first_result"]) == [Reason.WRONG_RESULT]
    assert get_reasons(tables["caches_by_input"]) == [Reason.CACHED_WORK]
    (refused,) = tables["caches_by_input"]["results"]
    assert (refused["status"], refused["ET"]) == ("refused", None)
