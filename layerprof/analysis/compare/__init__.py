"""Comparison of two stored runs. `layerprof.render.compare` formats the result."""

from layerprof.analysis.compare.changes import Change, UndecidedReason
from layerprof.analysis.compare.comparison import Comparison
from layerprof.analysis.compare.runs import compare_runs
from layerprof.analysis.compare.verdict import Verdict

__all__ = ["Change", "Comparison", "UndecidedReason", "Verdict", "compare_runs"]
