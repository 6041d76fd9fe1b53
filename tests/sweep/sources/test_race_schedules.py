"""The race check passes only if every schedule of a dynamically scheduled call was traced."""

from types import SimpleNamespace

import pytest

from layerprof.store.notes import Reason
from layerprof.sweep.sources import race_result
from layerprof.sweep.sources.tracer_reply import TraceReply, TraceStatus

EXECUTOR = SimpleNamespace(pool=SimpleNamespace(instrumented_timeout=1))


@pytest.mark.parametrize(
    ("affordable_count", "later_fields", "expected_count", "reason"),
    [
        (10, {}, 5, None),
        (10, {"schedule_count": 7}, 7, None),
        (3, {}, 3, Reason.TOO_LONG),
        (10, {"is_schedule_abandoned": True}, 1, Reason.NOT_FOLLOWED),
    ],
)
def test_a_skipped_schedule_makes_the_check_incomplete(
    monkeypatch, affordable_count, later_fields, expected_count, reason
):
    spans = race_result.SCHEDULE_SPANS_PER_SECOND // affordable_count
    first_reply = TraceReply(status=TraceStatus.FINISHED, spans=spans, schedule_count=5)
    indices = []

    def run_tracer(_executor, _result, request):
        indices.append(request["schedule_index"])
        return first_reply.model_copy(update=later_fields)

    monkeypatch.setattr(race_result, "run_tracer", run_tracer)
    check = race_result.check_all_schedules(EXECUTOR, None, first_reply)
    assert indices == list(range(expected_count))
    assert check.passed == (reason is None)
    assert (check.incomplete_reason and check.incomplete_reason.reason) is reason
