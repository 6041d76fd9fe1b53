"""A comparison of two runs as text, a DataFrame and JSON."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from layerprof.analysis.compare import Change, Comparison, UndecidedReason, Verdict
from layerprof.analysis.compare.changes import LARGE_SLOWDOWN_RATIO
from layerprof.analysis.compare.differences import Difference, RunDifferences
from layerprof.analysis.compare.uncertainty import MachineSlowdown
from layerprof.analysis.ratios import TIME_FACTORS
from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.base.units import format_seconds
from layerprof.store.columns import NOT_MEASURED

MAX_ROWS = 60
MIN_REPORTED_CLOCK_CHANGE = 0.02
DF_COLUMNS = ("point", "verdict", "old_ET", "new_ET", "ratio", "low", "high", "note", "doubt")
DEPENDENT_FACTORS = {"IC": "IC and CPI", "cycles": "CPI and CT"}  # by the count that they need
UNDECIDED_TEXTS = {
    UndecidedReason.BUDGET_EXHAUSTED: "the budget ended before a slowdown was shown or ruled out",
    UndecidedReason.ABOVE_THRESHOLD: (
        "slower by more than the threshold, which a change in the machine could explain"
    ),
    UndecidedReason.WIDE_INTERVAL: (
        f"an interval so wide that it could hide a slowdown of {LARGE_SLOWDOWN_RATIO - 1:.0%} "
        "or more"
    ),
    UndecidedReason.OTHER_PROCESSOR: "timed on different processors, and no exact count decides",
    UndecidedReason.MISSING: "missing from the new run, or of other work there",
    UndecidedReason.SKIPPED: "skipped in the new run",
}


class ComparisonReport:
    """The result of `layerprof.compare`. It prints as a table followed by the conclusion.

    Attributes:
        exit_status: 1 if `regressed`, 3 if `inconclusive`, and otherwise 0.
        regressed: Whether any point is slower or has failed.
        inconclusive: Whether a regression was neither shown nor ruled out.
        undecided: For each point that may hide a regression, the reason as text.
        changes: The verdict, times and ratios of each point.
        threshold: The smallest relative change that counts.
        paired: Whether both runs were timed in the same rounds.
        only_old, only_new: The names of the points that have no match in the other run.
        machines_differ: Whether the hardware differs; None if a run does not describe it.
        notes: Sentences on what differs between the runs besides their code.
        data: The same comparison with typed reasons and differences.
    """

    def __init__(self, data: Comparison) -> None:
        self.exit_status = data.exit_status
        self.regressed = data.regressed
        self.inconclusive = data.inconclusive
        self.undecided = {name: UNDECIDED_TEXTS[reason] for name, reason in data.undecided.items()}
        self.changes = data.changes
        self.threshold = data.threshold
        self.paired = data.paired
        self.only_old = data.only_old
        self.only_new = data.only_new
        hardware = data.differences.hardware
        self.machines_differ = None if hardware is None else bool(hardware)
        self.notes = list(_iter_notes(data))
        self.data = data

    @property
    def conclusion(self) -> str:
        """The overall result, the number of points per verdict, and the undecided points."""
        counts: Counter[str] = Counter(change.verdict for change in self.changes)
        counts["missing"] = len(self.only_old)
        totals = ", ".join(
            f"{counts[name]:,} {name}" for name in (*Verdict, "missing") if counts[name]
        )
        if self.regressed:
            result = "Regression"
        elif self.inconclusive:
            result = "Cannot tell whether anything regressed"
        else:
            result = "No regression found"
        lines = [f"{result} at a threshold of {100 * self.threshold:.4g}%: {totals}."]
        for reason, names in group_by(self.undecided, self.undecided.__getitem__).items():
            lines.append(f"  {fmt.format_list(names)}: {reason}.")
        if counts[Verdict.UNCLEAR]:
            remedy = (
                "raise --budget"
                if self.paired
                else "compare the two configs, which times them together"
            )
            lines.append(f"To resolve the unclear points, {remedy}.")
        return "\n".join(lines)

    @property
    def df(self) -> pd.DataFrame:
        """A table with one row per point."""
        records = [
            _to_record(change) | {name: change.ratios.get(name) for name in TIME_FACTORS}
            for change in self.changes
        ]
        return pd.DataFrame(records, columns=[*DF_COLUMNS, *TIME_FACTORS])

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON-serializable form that `layerprof compare --json` prints."""
        return {
            "regressed": self.regressed,
            "inconclusive": self.inconclusive,
            "exit_status": self.exit_status,
            "conclusion": self.conclusion,
            "changes": list(map(_to_record, self.changes)),
            "threshold": self.threshold,
            "machines_differ": self.machines_differ,
            "only_old": list(self.only_old),
            "only_new": list(self.only_new),
            "notes": list(self.notes),
            "undecided": dict(self.undecided),
            "paired": self.paired,
        }

    def __repr__(self) -> str:
        changes = self.changes
        if len(changes) > MAX_ROWS:
            changes = sorted(changes, key=_get_priority_key)[:MAX_ROWS]
        lines = [_format_table(changes) if changes else "No point was timed in both runs."]
        if omitted_count := len(self.changes) - len(changes):
            lines.append(f"... and {omitted_count:,} more points; --json gives all.")
        lines += ["", "Ratios are new over old. The intervals hold together at 95%.", *self.notes]
        for side, names in (("old", self.only_old), ("new", self.only_new)):
            if names:
                lines.append(f"Only in the {side} run, or of other work: {fmt.format_list(names)}.")
        return "\n".join([*lines, "", self.conclusion])


def _to_record(change: Change) -> dict[str, Any]:
    return {
        "point": change.point,
        "verdict": change.verdict.value,
        "old_ET": change.old_ET,
        "new_ET": change.new_ET,
        "ratio": change.ratio,
        "low": change.low,
        "high": change.high,
        "ratios": dict(change.ratios),
        "note": _format_change_note(change),
        "doubt": UNDECIDED_TEXTS[change.undecided_reason] if change.undecided_reason else "",
    }


def _get_priority_key(change: Change) -> tuple[bool, int]:
    """Return a sort key that puts regressions and undecided points first."""
    is_urgent = change.verdict.is_regression or change.undecided_reason
    return not is_urgent, list(Verdict).index(change.verdict)


def _format_table(changes: Iterable[Change]) -> str:
    """Format a row for each change, omitting the columns that are empty in every row."""
    rows = list(map(_format_cells, changes))
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    return fmt.format_table([names, *([row[name] for name in names] for row in rows)])


def _format_cells(change: Change) -> dict[str, str]:
    def format_ratio(value: float | None) -> str:
        return "" if value is None else f"{value:.3f}"

    return {
        "point": change.point,
        "old": format_seconds(change.old_ET) if change.old_ET else "",
        "new": format_seconds(change.new_ET) if change.new_ET else "",
        "ratio": format_ratio(change.ratio),
        "interval": f"{change.low:.3f} to {change.high:.3f}" if change.high else "",
        **{name: format_ratio(change.ratios.get(name)) for name in TIME_FACTORS},
        "verdict": change.verdict.upper() if change.verdict.is_regression else change.verdict,
        "note": _format_change_note(change),
    }


def _format_change_note(change: Change) -> str:
    if failure := change.failure:
        if change.verdict is Verdict.FIXED:
            return f"it was {failure.status}"
        status = "it has no time" if failure.status == "ok" else failure.status
        return f"{status}: {failure.note.text}" if failure.note else status
    if change.verdict is Verdict.SAME:
        return ""
    clauses = []
    if change.deciding_instruction_ratio:
        verb = "confirmed" if change.high else "decided"
        clauses.append(f"{verb} by {change.deciding_instruction_ratio - 1:+.0%} instructions")
    if change.oversubscribed:
        clauses.append("more threads than CPUs")
    if change.machine_slowdown:
        clauses += _iter_slowdown_clauses(change.machine_slowdown)
    return "; ".join(clauses)


def _iter_slowdown_clauses(slowdown: MachineSlowdown) -> Iterator[str]:
    if abs(clock_change := 1 / slowdown.clock - 1) >= MIN_REPORTED_CLOCK_CHANGE:
        yield f"clock {clock_change:+.0%}"
    if slowdown.cores:
        yield f"other work on the cores in the {'new' if slowdown.cores > 1 else 'old'} run"
    if slowdown.barriers:
        yield f"cores {'further apart' if slowdown.barriers > 1 else 'closer together'}"


def _iter_notes(comparison: Comparison) -> Iterator[str]:
    differences = comparison.differences
    if comparison.paired:
        yield (
            "Each is the median over rounds that timed both sides. "
            f"The runs are in {comparison.old_directory} and {comparison.new_directory}."
        )
    yield from _iter_environment_notes(differences)
    if differences.settings:
        settings = (
            f"{name} {fmt.format_setting(old)} → {fmt.format_setting(new)}"
            for name, old, new in differences.settings
        )
        yield f"Settings changed: {fmt.format_list(settings, separator='; ')}."
    for column, old_source, new_source in differences.count_sources:
        factors = DEPENDENT_FACTORS[column]
        if old_source != new_source:
            sources = f"{_format_source(old_source)} → {_format_source(new_source)}"
            yield f"{factors} are not compared where {column} changes source: {sources}."
        elif old_source in NOT_MEASURED:
            yield f"{factors} are based on {old_source} {column}."
    if not differences.has_calibration:
        yield "A table has no calibration readings, so its intervals use an assumed drift."
    if differences.commands:
        commands = (
            f"{shlex.join(old)} → {shlex.join(new)}" for _, old, new in differences.commands
        )
        yield f"The commands differ: {'; '.join(commands)}."


def _iter_environment_notes(differences: RunDifferences) -> Iterator[str]:
    if differences.hardware is None:
        yield "A table without run.json does not describe its machine, so the machines may differ."
    elif differences.hardware:
        hardware = _format_differences(differences.hardware)
        yield f"The machines differ, so their times may not be comparable: {hardware}."
    if nodes := differences.nodes:
        hosts = f"{fmt.format_list(nodes.old)} → {fmt.format_list(nodes.new)}"
        yield f"The runs were made on different hosts: {hosts}."
    if differences.software:
        yield f"The software differs: {_format_differences(differences.software)}."


def _format_differences(differences: Iterable[Difference]) -> str:
    """List each name with both values, or only the name if its value is a nested table."""
    return "; ".join(
        name if isinstance(old, dict) else f"{name} {old} → {new}" for name, old, new in differences
    )


def _format_source(source: str | None) -> str:
    return "not counted" if source is None else source or "source not stated"
