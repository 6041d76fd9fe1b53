"""The generic functions that word findings and evidence. Each type registers one overload."""

from dataclasses import dataclass
from functools import singledispatch
from typing import NamedTuple

from layerprof.analysis.device import is_on_gpu
from layerprof.analysis.explain.causes import Evidence
from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.point_names import PointNames
from layerprof.base.formatting import format_count
from layerprof.render.explain.items import Finding
from layerprof.store.cases import Case, describe_row
from layerprof.store.rows import ResultRow
from layerprof.store.run_data import RunData


@dataclass(frozen=True)
class Context:
    """The run and the case that a finding applies to, which determine how points are named."""

    data: RunData
    names: PointNames
    case: Case | None = None

    def format_name(self, row: ResultRow) -> str:
        """Return the name that `--pair` accepts, such as `tiled:4:tile=8`."""
        return self.names.format_name(row)

    def format_variant(self, row: ResultRow) -> str:
        """Return the variant with its settings in this case, such as `tiled (tile = 8)`."""
        setting = describe_row(row, self.case.get_swept_settings(row.impl)) if self.case else ""
        return f"{row.impl} ({setting})" if setting else row.impl

    def format_label(self, row: ResultRow) -> str:
        """Return `tiled (tile = 8) at 4 threads`; outside a case, the point's name."""
        if not self.case:
            return self.format_name(row)
        team = "on the GPU" if is_on_gpu(row) else f"at {format_count(row.omp_threads, 'thread')}"
        return f"{self.format_variant(row)} {team}"


class Description(NamedTuple):
    text: str
    remedy: str = ""  # for evidence, only if it is more specific than the remedy of the cause
    remedy_without_openmp: str = ""  # only if `remedy` assumes OpenMP


@singledispatch
def render_finding(finding: FindingData, context: Context) -> Finding:
    """Return the title, text, remedy and JSON data of `finding`."""
    raise NotImplementedError(f"no renderer is registered for {type(finding).__name__}")


@singledispatch
def describe_evidence(evidence: Evidence) -> Description:
    """Return the sentences that state `evidence`."""
    raise NotImplementedError(f"no description is registered for {type(evidence).__name__}")
