"""The worded parts of an explanation. Their field names are the keys of the JSON output."""

import html
import textwrap
from dataclasses import dataclass, field
from typing import Any

from layerprof.analysis.explain.summary import VariantResult

SCREEN_WIDTH = 100


@dataclass(frozen=True)
class Finding:
    """One conclusion about a run, with its evidence and a remedy."""

    kind: str  # docs/explain.md lists the kinds, with the keys of `data`
    title: str
    text: str  # the evidence, with one statement on each line
    remedy: str
    data: dict[str, Any] = field(default_factory=dict, repr=False)
    case: str = ""  # the label of the case that it applies to, if the sweep has several
    impl: str = ""  # the variant that it applies to, if it applies to one

    @property
    def heading(self) -> str:
        return f"{self.title} [{self.case}]" if self.case else self.title

    def __str__(self) -> str:
        lines = [*self.text.splitlines(), f"Remedy: {self.remedy}"]
        wrapper = textwrap.TextWrapper(SCREEN_WIDTH, "  ", "    ", break_on_hyphens=False)
        wrapper.break_long_words = False  # a terminal can only open a path that is on one line
        return "\n".join([self.heading, *map(wrapper.fill, lines)])

    def _repr_html_(self) -> str:
        return (
            f"<h4>{html.escape(self.heading)}</h4>"
            f'<p style="white-space: pre-line">{html.escape(self.text)}</p>'
            f"<p><b>Remedy:</b> {html.escape(self.remedy)}</p>"
        )


@dataclass(frozen=True)
class Cause:
    """One reason why a variant takes as long as it does."""

    name: str  # docs/explain.md lists the names
    label: str
    place: str  # a source line, a region or a library function; empty if unknown
    gain: float | None  # an upper bound on the speedup from removing it
    evidence: str
    remedy: str  # for unexplained time, an experiment that would identify the cause
    case: str
    impl: str
    threads: int

    @property
    def located_label(self) -> str:
        return f"{self.label} at {self.place}" if self.place else self.label

    @property
    def gain_text(self) -> str:
        """The gain in words; empty if there is no bound."""
        if not self.gain:
            return ""
        threads = f" on {self.threads} threads" if self.threads > 1 else ""
        return f"at most {self.gain:,.{int(self.gain < 10)}f}× to gain{threads}"

    @property
    def heading(self) -> str:
        return f"{self.located_label} ({self.gain_text})" if self.gain else self.located_label


@dataclass(frozen=True)
class SummaryRow(VariantResult):
    """A row of the summary table: a variant's best result, and its main cause."""

    cause: Cause | None = None
