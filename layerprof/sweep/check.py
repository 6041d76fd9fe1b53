"""Records an executor's check in a point's result."""

from collections.abc import Sequence

from layerprof.executors.pool import WorkerPool
from layerprof.executors.registry import create_executor
from layerprof.store.notes import Reason
from layerprof.sweep.point_result import PointResult


def check_point(pool: WorkerPool, result: PointResult) -> None:
    """Check the output of `result.point`, and fail `result` if it is wrong or the call fails."""
    executor = create_executor(pool, result.point)
    check, row = executor.check(), result.row
    row.result_check = check.verdict.value
    result.dependencies = dict(check.dependencies)
    if check.traits:
        row.oversubscribed = executor.is_oversubscribed(check.traits)
        row.team_size, row.bytes = check.team_size, check.bytes_moved
        row.peer_backend = check.peer_backend
        result.first_call_seconds = check.first_call_seconds
        result.needs_warm_up = check.needs_warm_up
        result.may_omit_warm_up = check.may_omit_warm_up
    if check.failure:
        result.fail(check.failure)
    for note in check.notes:
        result.add_note(note)


def propagate_saved_work(results: Sequence[PointResult]) -> None:
    """Refuse every point of a variant and problem if one of them saved its work to a file.

    The other points find that file in their first call, so their own checks cannot detect it.
    """
    notes = {
        (result.point.problem, result.point.impl): note
        for result in results
        for note in result.notes
        if note.reason is Reason.SAVED_WORK
    }
    for result in results:
        if result.ok and (note := notes.get((result.point.problem, result.point.impl))):
            result.fail(note)
