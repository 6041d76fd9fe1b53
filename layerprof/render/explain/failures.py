"""Words the points that gave a wrong result, crashed, timed out or were refused."""

from collections.abc import Sequence

from layerprof.analysis.explain.failures import FailedPoint, Failures
from layerprof.base.formatting import format_count, format_list
from layerprof.base.sequences import group_by
from layerprof.render.explain.dispatch import Context, render_finding
from layerprof.render.explain.items import Cause, Finding
from layerprof.render.explain.phrases import join_lines, join_sentences
from layerprof.store.notes import Note, Reason

MAX_LISTED_REASONS = 6
STATUS_VERBS = {
    "wrong": "gave a wrong result",
    "crashed": "crashed",
    "timeout": "timed out",
    "refused": "cannot be timed",
}
STATUS_LABELS = {
    "wrong": "wrong result",
    "crashed": "crash",
    "timeout": "timeout",
    "refused": "work outside the timed calls",
}


def render_failure_action(points: Sequence[FailedPoint], context: Context) -> Cause:
    """Return the recommended action for the first of the failed `points`."""
    row, note = points[0].row, _get_note(points[0])
    evidence = f"{context.format_name(row)}: {note.text}."
    if len(points) > 1:
        evidence = f"{len(points):,} points failed. The first is {evidence}"
    return Cause(
        name=row.status,
        label=STATUS_LABELS[row.status],
        place="",
        gain=None,
        evidence=evidence,
        remedy=note.reason.remedy,
        case="",
        impl=row.impl,
        threads=row.omp_threads,
    )


@render_finding.register
def _render_failures(failures: Failures, context: Context) -> Finding:
    rows, by_note = [point.row for point in failures.points], group_by(failures.points, _get_note)
    lines = [
        f"{format_list((context.format_name(point.row) for point in points), 4)}: {note.text}"
        for note, points in list(by_note.items())[:MAX_LISTED_REASONS]
    ]
    if len(by_note) > MAX_LISTED_REASONS:
        lines.append(f"... and {len(by_note) - MAX_LISTED_REASONS:,} more; see the column `note`.")
    title = (
        f"{format_list((row.impl for row in rows), 4)} {STATUS_VERBS[failures.status]} at "
        f"{format_count(len(rows), 'point')}, excluded from the ranking"
    )
    remedy = join_sentences(note.reason.remedy for note in by_note)
    data = {"status": failures.status, "points": list(map(context.format_name, rows))}
    return Finding("failure", title, join_lines(lines), remedy, data)


def _get_note(point: FailedPoint) -> Note:
    return point.note or Note(Reason.from_status(point.row.status), "no reason is stored")
