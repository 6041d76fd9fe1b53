"""How a tracer's reply is evaluated as a race check."""

import pytest

from layerprof.store.notes import Reason
from layerprof.sweep.sources.race_result import RaceCheckStatus, evaluate_trace
from layerprof.sweep.sources.tracer_reply import TraceReply, TraceStatus

# Addresses in the OpenMP runtime are symbolized without reading the file.
SITE = {"module": "libgomp.so", "address": 0, "tensor": "out", "thread": 0, "other_thread": 1}
RACE = {"kind": "race", "tensor": "out", "thread": 0, "site": 1, "other_thread": 1, "other_site": 1}
OVERRUN = {"kind": "overrun", "tensor": "out", "thread": 0, "site": 1}


def evaluate_reply(**fields):
    reply = {"status": "finished", "sites": {"1": SITE}} | fields
    return evaluate_trace(TraceReply.model_validate(reply))


@pytest.mark.parametrize("status", TraceStatus)
def test_only_a_finished_trace_can_pass(status):
    check = evaluate_reply(status=status.value)
    is_finished = status is TraceStatus.FINISHED
    assert check.passed == is_finished
    assert check.status is (RaceCheckStatus.PASSED if is_finished else RaceCheckStatus.INCOMPLETE)


def test_a_fault_fails_an_incomplete_check_and_is_reported_once():
    check = evaluate_reply(status="truncated", faults=[RACE, RACE, OVERRUN])
    assert check.status is RaceCheckStatus.FAILED
    assert [note.reason for note in check.faults] == [Reason.RACE, Reason.STRAY_WRITE]


def test_a_fence_makes_a_race_inconclusive_but_not_a_stray_write():
    assert evaluate_reply(fences=1, faults=[RACE]).status is RaceCheckStatus.INCOMPLETE
    assert evaluate_reply(fences=1, faults=[OVERRUN]).status is RaceCheckStatus.FAILED


def test_one_schedule_of_tasks_does_not_pass():
    assert evaluate_reply(has_tasks=True).status is RaceCheckStatus.INCOMPLETE
