import pytest

from layerprof.executors.check_result import CheckResult, Verdict
from layerprof.worker.process import WorkerError

from ..fake_executor import FAKE_CONFIG


def test_a_check_that_does_not_finish_has_not_passed(fake_machine, points):
    def crash(executor):
        raise WorkerError("the process exited with status 1")

    fake_machine.is_correct = crash
    (row,) = points(**FAKE_CONFIG, model=None)
    assert (row["status"], row["result_check"], row["subject"]) == ("crashed", None, "fake")
    assert not fake_machine.rounds


@pytest.mark.parametrize("verdict", [Verdict.INCOMPLETE, Verdict.FAILED])
def test_a_check_that_has_not_passed_must_fail_the_point(verdict):
    with pytest.raises(ValueError, match=verdict.name):
        CheckResult(verdict)
