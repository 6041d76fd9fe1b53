"""Builds the explanation that users get from the analysis of a run."""

import dataclasses
from collections.abc import Sequence

from layerprof.analysis.explain.findings import ScopedFinding
from layerprof.analysis.explain.pipeline import Analysis, analyze_focus, analyze_pair, analyze_run
from layerprof.analysis.explain.whole_model.profile import ModelProfile
from layerprof.base.errors import InputError

# Importing these modules registers their overloads of the functions in `dispatch`.
from layerprof.render.explain import (  # noqa: F401
    breakdown,
    causes,
    caveats,
    device,
    failures,
    lines,
    loop_evidence,
    model,
    pairs,
    phases,
    projection,
    ranking,
    roofline,
    scaling,
    team_evidence,
    wait_evidence,
    whole_model,
    work_evidence,
)
from layerprof.render.explain.dispatch import Context, render_finding
from layerprof.render.explain.explanation import Explanation
from layerprof.render.explain.items import Finding, SummaryRow
from layerprof.store.run_data import RunData

MAX_ACTION_COUNT = 3


def explain(
    data: RunData,
    pair: Sequence[str] | None = None,
    only: str | Sequence[str] | None = None,
    all_jobs: bool = False,
    focus: str | None = None,
) -> Explanation:
    """Explain a run from its stored results.

    `pair` names two points, as in ("i:4", "nn:4"), and requests only the ratio of the first to the
    second. `only` selects points, as in "layer=14" or "impl=nn,i:function=activate", or by a list
    of variants. The summary covers every case. The findings cover only the most expensive cases,
    unless `all_jobs` is set. `focus` names a function, or a parallel region as FILE:LINE, and
    restricts the times and causes to the samples under it.
    """
    if pair is not None and focus is not None:
        raise InputError("pair and focus cannot be combined, because counts cover an entire call")
    if pair is not None:
        findings = _render_findings(analyze_pair(data, pair, only))
        return Explanation(data.name, findings, ratios=findings[0].data["ratios"])

    if focus is None:
        analysis = analyze_run(data, only, all_cases=all_jobs)
    else:
        analysis = analyze_focus(data, focus, only)
    context = Context(data, analysis.index.names)
    summary = [
        SummaryRow(**vars(result), cause=causes.render_cause(cause) if cause else None)
        for result, cause in analysis.summary.variants
    ]
    actions = list(map(causes.render_cause, analysis.summary.actions))
    if analysis.failed_points:
        actions.insert(0, failures.render_failure_action(analysis.failed_points, context))
    explanation = Explanation(
        data.name,
        _render_findings(analysis),
        summary=summary,
        actions=actions[:MAX_ACTION_COUNT],
        warnings=[caveats.format_warning(caveat, context) for caveat in analysis.warnings],
        focus=focus,
    )
    for scoped in analysis.findings:
        if isinstance(scoped.data, ModelProfile):
            return whole_model.apply_model_advice(explanation, scoped.data, MAX_ACTION_COUNT)
    return explanation


def _render_findings(analysis: Analysis) -> list[Finding]:
    def render_scoped(scoped: ScopedFinding) -> Finding:
        context = Context(analysis.index.data, analysis.index.names, scoped.case)
        finding = render_finding(scoped.data, context)
        if not scoped.case:
            return finding
        return dataclasses.replace(finding, case=scoped.case.label, impl=scoped.impl)

    return list(map(render_scoped, analysis.findings))
