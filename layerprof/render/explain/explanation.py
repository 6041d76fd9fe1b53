"""The explanation that users get, and its layout for a terminal, a notebook and a script."""

import dataclasses
import html
import textwrap
from dataclasses import dataclass, field
from typing import Any

from layerprof.base.formatting import format_count, format_literal, format_ratio, format_table
from layerprof.base.sequences import group_by
from layerprof.base.units import format_seconds, format_seconds_range
from layerprof.render.explain.items import SCREEN_WIDTH, Cause, Finding, SummaryRow

SCREEN_HEIGHT = 40  # lines
FOOTER = "`--all` prints every finding, and `--only` selects variants or cases."

# The kinds of finding whose title can be the headline, by descending priority.
RUN_HEADLINE_KINDS = ("model", "crossover")
CASE_HEADLINE_KINDS = ("ranking", "device")  # only if the run has a single case


@dataclass(frozen=True, repr=False)
class Explanation:
    """The result of `explain`. It prints as a summary of at most one screen."""

    name: str
    findings: list[Finding]
    ratios: dict[str, float | None] | None = None  # IC, CPI, CT and ET, if a pair was requested
    # The most expensive case first, and in it the fastest variant first.
    summary: list[SummaryRow] = field(default_factory=list)
    actions: list[Cause] = field(default_factory=list)  # the three with the highest priority
    warnings: list[str] = field(default_factory=list)  # printed above the summary
    focus: str | None = None  # the function that the times and causes are restricted to

    def of_kind(self, kind: str) -> list[Finding]:
        """Return the findings of one kind, such as "scaling"."""
        return [finding for finding in self.findings if finding.kind == kind]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON-serializable form that `--json` prints."""
        return {key: value for key, value in dataclasses.asdict(self).items() if value is not None}

    def in_full(self) -> str:
        """Return the untruncated summary, followed by every finding."""
        summary = [self._format_summary(None)] if self.summary else _wrap_texts(self.warnings)
        return "\n\n".join([*summary, *map(str, self.findings)])

    def __repr__(self) -> str:
        return self._format_summary(SCREEN_HEIGHT) if self.summary else self.in_full()

    def _repr_html_(self) -> str:
        body = "".join(finding._repr_html_() for finding in self.findings)
        if self.summary:
            summary = html.escape(str(self).removesuffix(FOOTER).rstrip())
            body = f"<pre>{summary}</pre><details><summary>Every finding</summary>{body}</details>"
        # These classes stop a notebook from typesetting text between dollar signs as math.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def _format_summary(self, max_height: int | None) -> str:
        """With `max_height`, long texts are truncated too, so that the table always fits."""
        max_lines = 2 if max_height else None
        above = [*_wrap_texts([*self.warnings, *self._format_headlines()], max_lines), ""]
        below = self._format_phases()
        below += ["", "Recommended actions:"] if self.actions else []
        for number, action in enumerate(self.actions, 1):
            case = f" [{format_literal(action.case)}]" if action.case else ""
            heading = f"{number}. {format_literal(action.impl, 32)}{case}: {action.heading}"
            below += _wrap_texts([heading], max_lines)
            below += _wrap_texts([action.evidence, action.remedy], max_lines, "   ")
        below += ["", FOOTER] if max_height else []
        table_height = max_height and max_height - len(above) - len(below)
        return "\n".join([*above, *_format_summary_table(self.summary, table_height), *below])

    def _format_phases(self) -> list[str]:
        """Return the phases of the summary's first row, with one line for each."""
        first = self.summary[0]
        for finding in self.of_kind("phases"):
            if (finding.case, finding.impl) == (first.case, first.impl):
                lines = _wrap_texts(finding.text.splitlines(), 1, "   ")
                return ["", *_wrap_texts([f"{finding.heading}:"], 1), *lines]
        return []

    def _format_headlines(self) -> list[str]:
        if self.focus:
            return [f"{self.name}: only the sampled time under {self.focus}."]
        has_one_case = len({row.case for row in self.summary}) == 1
        kinds = RUN_HEADLINE_KINDS + (CASE_HEADLINE_KINDS if has_one_case else ())
        lead = next((finding for kind in kinds for finding in self.of_kind(kind)), None)
        if lead and lead.kind == "model":
            return [f"{lead.title}. {lead.remedy}"]
        titles = [lead.title if lead else f"{self.name}: the most expensive cases come first"]
        if has_one_case:
            titles += [finding.title for finding in self.of_kind("projection")[-1:]]
        return [f"{title}." for title in titles]


def _wrap_texts(texts: list[str], max_lines: int | None = None, indent: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(
        SCREEN_WIDTH, indent, "   ", break_on_hyphens=False, max_lines=max_lines, placeholder=" ..."
    )
    return [line for text in texts for line in wrapper.wrap(text)]


def _format_summary_table(rows: list[SummaryRow], max_height: int | None) -> list[str]:
    """If the rows exceed `max_height`, each case keeps only its fastest variants."""
    visible = rows
    if max_height and len(rows) >= max_height:
        cases = group_by(rows, lambda row: row.case).values()
        rows_per_case = max(1, (max_height - 2) // len(cases))
        visible = [row for case in cases for row in case[:rows_per_case]][: max_height - 2]
    cells = list(map(_format_cells, visible))
    headings = [name for name in cells[0] if any(row[name] for row in cells)]
    if all(row.impl == "baseline" for row in rows):
        headings = [name for name in headings if name != "vs baseline"]
    table = format_table([headings, *([row[name] for name in headings] for row in cells)])
    lines = table.split("\n")
    if hidden_count := len(rows) - len(visible):
        lines.append(f"... and {format_count(hidden_count, 'more row')}.")
    return lines


def _format_cells(row: SummaryRow) -> dict[str, str]:
    thread_count = row.threads
    if row.ET:
        time = format_seconds(row.ET)
    elif row.projected:
        time = f"{format_seconds_range(row.projected.low, row.projected.high)} (projected)"
        thread_count = row.projected.threads
    else:
        time = "oversubscribed" if row.status == "ok" else row.status
    setting = f" ({format_literal(row.setting, 24)})" if row.setting else ""
    no_cause = "none found" if row.threads else ""
    return {
        "case": format_literal(row.case, 36),
        "variant": format_literal(row.impl, 24) + setting,
        "best time": time,
        "threads": str(thread_count or ""),
        "speedup": f"{row.speedup:.2f}" if row.speedup else "",
        "vs baseline": format_ratio(row.vs_baseline) if row.vs_baseline else "",
        "main cause": row.cause.label if row.cause else no_cause,
        "location": format_literal(row.cause.place, 40) if row.cause else "",
    }
