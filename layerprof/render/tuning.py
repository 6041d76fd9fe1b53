"""The result of `tune`, and its text for a terminal or a notebook."""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from layerprof.analysis.compare.paired import Ratio
from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.base.units import format_seconds

MAX_REJECTION_REASONS = 3
LINE_WIDTH = 100


class Deviation(NamedTuple):
    """The largest difference between two sets of results. The default is no difference."""

    relative: float = 0  # over the largest magnitude in the element's buffer
    element: str = ""
    before: str = ""  # `before` and `after` are empty for a buffer that does not hold numbers
    after: str = ""

    def __str__(self) -> str:
        if not self.before:
            return f"changes {self.element}"
        return (
            f"moves {self.element} from {self.before} to {self.after}, "
            f"a deviation of {self.relative:.2g}"
        )


@dataclass
class TunedVariant:
    """The outcome of tuning one variant on one case."""

    case: str
    impl: str
    status: str = "confirmed"  # or "dropped" or "failed"
    before: float | None = None  # seconds per call; `before` and `after` are set if confirmed
    after: float | None = None
    gain: Ratio | None = None  # None if no change was kept
    # Each change's gain given the other changes, or None if the point fails without it.
    changes: dict[str, Ratio | None] = field(default_factory=dict)
    no_gain: list[str] = field(default_factory=list)  # the settings that were tried and discarded
    rejected: dict[str, str] = field(default_factory=dict)  # the error of each failed candidate
    deviation: Deviation | None = None  # of the winner from the start; None if it has no results
    # The candidates that passed the check, but whose deviation `max_deviation` does not allow.
    inexact: dict[str, Deviation] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    keys: dict[str, Any] = field(default_factory=dict)  # the config keys of its best point
    config: Path | None = None  # written for the fastest variant of each case


@dataclass(repr=False)
class Tuning:
    """The result of `layerprof.tune`. It prints as a summary of each case and variant."""

    variants: list[TunedVariant]
    directory: Path  # holds the measurements of every step
    candidate_count: int
    notes: list[str]

    @property
    def configs(self) -> list[Path]:
        """The config file that was written for each case that has a winner."""
        return [variant.config for variant in self.variants if variant.config]

    @property
    def exit_status(self) -> int:
        """1 if any variant failed, and otherwise 0."""
        return int(any(variant.status == "failed" for variant in self.variants))

    def __repr__(self) -> str:
        lines = []
        for case, variants in group_by(self.variants, lambda variant: variant.case).items():
            lines += [case, "", *_format_case(variants)]
        notes = [
            f"{fmt.format_count(self.candidate_count, 'candidate')} tried. Times are measured, in "
            "fresh rounds after the search. A change's gain is on top of the other changes, with "
            "its 95% interval.",
            *self.notes,
        ]
        return "\n".join([*lines, *map(_wrap, notes), f"Measurements: {self.directory}"])


def _format_case(variants: list[TunedVariant]) -> list[str]:
    """Return the lines for the `variants` of one case, the fastest first."""
    ranked = sorted(variants, key=lambda variant: (variant.after is None, variant.after))
    lines = [
        line
        for variant in ranked
        if variant.status != "dropped"
        for line in _format_variant(variant)
    ]
    if dropped_names := [variant.impl for variant in ranked if variant.status == "dropped"]:
        lines.append(
            _wrap(
                f"Dropped early, as far slower: {fmt.format_list(dropped_names)}. "
                "To tune one of them, name it with --only."
            )
        )
    return [*lines, "", *(f"Config: {variant.config}\n" for variant in ranked if variant.config)]


def _format_variant(variant: TunedVariant) -> list[str]:
    outcome = variant.status.upper()
    if variant.before and variant.after:
        outcome = f"{format_seconds(variant.after)}; no change gains beyond the noise"
        if variant.gain:
            times = f"{format_seconds(variant.before)} to {format_seconds(variant.after)}"
            outcome = f"{times}, {_format_gain(variant.gain)}"
    lines = [f"{variant.impl}: {outcome}"]
    if variant.changes:
        rows = [
            [f"  {change}", _format_gain(gain) if gain else "fails without it"]
            for change, gain in variant.changes.items()
        ]
        lines.append(fmt.format_table(rows))

    notes = list(variant.notes)
    if variant.deviation and variant.deviation.relative:
        notes.append(f"The result changes: this {variant.deviation}.")
    elif variant.deviation and variant.changes:
        notes.append("The result is unchanged.")
    notes += _format_inexact_candidates(variant.inexact)
    if variant.no_gain:
        notes.append(f"No gain from: {fmt.format_list(variant.no_gain, 12)}.")
    rejections = list(group_by(variant.rejected, variant.rejected.__getitem__).items())
    notes += [
        f"Rejected ({fmt.format_list(names, 2, '; ')}): {fmt.format_literal(reason, 240)}"
        for reason, names in rejections[:MAX_REJECTION_REASONS]
    ]
    if omitted_count := sum(len(names) for _, names in rejections[MAX_REJECTION_REASONS:]):
        notes.append(f"{omitted_count} more were rejected.")
    return [*lines, *(_wrap(note, indent="  ") for note in notes)]


def _format_inexact_candidates(deviations: dict[str, Deviation]) -> list[str]:
    """Describe the simplest candidates, since the others combine them with further changes."""
    groups = group_by(sorted(deviations, key=len), deviations.__getitem__)
    notes = [
        f"Left out ({names[0]}): it "
        + (f"{deviation}." if deviation.relative else "can change the results of other inputs.")
        for deviation, names in list(groups.items())[:MAX_REJECTION_REASONS]
    ]
    return [*notes, "To allow a change in the result, raise --max-deviation."] if notes else []


def _format_gain(ratio: Ratio) -> str:
    return f"{ratio.median:.2f}× ({ratio.low:.2f} to {ratio.high:.2f})"


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text,
        LINE_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent * 2,
        break_on_hyphens=False,
    )
