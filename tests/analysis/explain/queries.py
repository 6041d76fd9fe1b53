"""Selects typed findings, so that tests can assert on data and not on wording."""

from layerprof.analysis.explain.caveats import Limits
from layerprof.analysis.explain.pipeline import analyze_pair, analyze_run


def select_findings(results, finding_type, pair=None, only=None):
    analysis = analyze_pair(results, pair) if pair else analyze_run(results, only, all_cases=True)
    return [scoped.data for scoped in analysis.findings if isinstance(scoped.data, finding_type)]


def get_caveats(results, **selection):
    """Return the caveats of the `limits` finding, by kind."""
    (limits,) = select_findings(results, Limits, **selection)
    return {caveat.kind: caveat for caveat in limits.caveats}
