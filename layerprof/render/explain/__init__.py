"""Words the findings of `layerprof.analysis.explain` for the terminal, notebooks and the report."""

from layerprof.analysis.explain.summary import ProjectedTime
from layerprof.render.explain.assembly import explain
from layerprof.render.explain.explanation import Explanation
from layerprof.render.explain.items import Cause, Finding, SummaryRow

__all__ = ["Cause", "Explanation", "Finding", "ProjectedTime", "SummaryRow", "explain"]
