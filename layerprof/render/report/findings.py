"""Removes the evidence and remedies that a variant's findings repeat.

Each finding is complete in itself, because a terminal or a script may show only one. The report
shows them together, below the recommended actions.
"""

import dataclasses
from collections.abc import Sequence

from layerprof.render.explain import Cause, Finding


def remove_repetitions(findings: Sequence[Finding], actions: Sequence[Cause]) -> list[Finding]:
    """Return `findings` without the text that `actions` or an earlier finding already has.

    Only text on the same variant in the same case counts as a repetition.
    """
    remedies: dict[tuple[str, str], list[str]] = {}
    for action in actions:
        remedies.setdefault((action.case, action.impl), []).append(action.remedy)
    evidence: dict[tuple[str, str], list[str]] = {}
    shortened = []
    for finding in findings:
        is_diagnosis = finding.kind == "cause"
        stated_remedies = remedies.setdefault((finding.case, finding.impl), [])
        stated_evidence = evidence.setdefault((finding.case, finding.impl), [])
        causes = [Cause(**cause) for cause in finding.data["causes"]] if is_diagnosis else []
        # The title already names the first cause.
        text = finding.text.removeprefix(f"{causes[0].located_label}: " if causes else "")
        lines = {line: _remove_texts(line, stated_evidence) for line in text.splitlines()}
        # A line that had only a label besides the evidence is dropped.
        text = "\n".join(new for old, new in lines.items() if new == old or new.endswith("."))
        remedy = _remove_texts(finding.remedy, stated_remedies)
        shortened.append(dataclasses.replace(finding, text=text, remedy=remedy))
        stated_evidence += [cause.evidence for cause in causes]
        stated_remedies += [finding.remedy, *(cause.remedy for cause in causes)]
    return shortened


def _remove_texts(text: str, stated_texts: Sequence[str]) -> str:
    for stated_text in filter(None, stated_texts):
        if stated_text in text:
            text = text.replace(f" {stated_text}", "").removeprefix(stated_text).lstrip()
    return text
