"""The report's section for each variant."""

from collections.abc import Sequence
from typing import NamedTuple

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.render.explain import Explanation, Finding, SummaryRow
from layerprof.render.graphs import Graph, footnotes
from layerprof.render.report import listing
from layerprof.render.report.flame_graph import StackViews, build_stack_views
from layerprof.render.report.listing import Listing
from layerprof.render.report.summary import format_best_time
from layerprof.store.cases import Case, build_cases
from layerprof.store.rows import LineRow, ResultRow
from layerprof.store.run_data import RunData

MAX_VARIANTS = 40


class VariantSection(NamedTuple):
    """The content of one variant's collapsible section."""

    impl: str
    id: str  # of the HTML element
    subtitle: str
    findings: list[Finding]
    graphs: list[Graph]
    point_label: str  # the point whose costs `listings` show, if they are annotated
    listings: list[Listing]
    stack_views: StackViews  # of that point


def build_variant_sections(
    data: RunData, explanation: Explanation, graphs: Sequence[Graph]
) -> list[VariantSection]:
    """Return a section for each of the first MAX_VARIANTS variants, in the summary's order."""
    findings_by_variant = group_by(explanation.findings, lambda finding: finding.impl)
    rows_by_variant = group_by(explanation.summary, lambda row: row.impl)
    cases = build_cases(data)
    return [
        VariantSection(
            impl,
            f"variant-{number}",
            _format_subtitle(rows),
            findings_by_variant.get(impl, []),
            [graph for graph in graphs if graph.impl == impl],
            *_build_profile(data, cases, rows),
        )
        for number, (impl, rows) in enumerate(list(rows_by_variant.items())[:MAX_VARIANTS], 1)
    ]


def _format_subtitle(rows: Sequence[SummaryRow]) -> str:
    """Return the time and main cause of a single case, or the numbers of cases and failures."""
    if len(rows) > 1:
        by_status = group_by((row for row in rows if row.status != "ok"), lambda row: row.status)
        failures = (f"{len(group):,} {status}" for status, group in by_status.items())
        return ", ".join([fmt.format_count(len(rows), "case"), *failures])
    (row,) = rows
    cause = f", {row.cause.label}" if row.cause and row.ET is not None else ""
    return format_best_time(row) + cause


def _build_profile(
    data: RunData, cases: Sequence[Case], rows: Sequence[SummaryRow]
) -> tuple[str, list[Listing], StackViews]:
    """Return the label, listings and stacks of the best point in the slowest profiled case.

    Without a profile, return the variant's source unannotated, if that is one short file.
    """
    sources = data.run.get("sources", {})
    profiled_points = set(data.lines["point"])
    for row in rows:
        if row.point in profiled_points:
            processor = footnotes.format_processor(data.get_rows(ResultRow, [row.point]))
            label = ", ".join(filter(None, [row.case, row.setting, processor]))
            lines = data.get_rows(LineRow, [row.point])
            listings = listing.build_annotated_listings(lines, sources)
            return label, listings, build_stack_views(data, cases, row.point)
    files = {
        variant.get("file")
        for variant in data.run.get("variants", ())
        if variant.get("name") == rows[0].impl
    }
    if len(files) != 1 or (file := files.pop()) not in sources:
        return "", [], StackViews()
    plain_listing = listing.build_plain_listing(file, sources[file])
    is_short = len(plain_listing.lines) <= listing.MAX_FULL_LISTING_LINES
    return "", [plain_listing] if is_short else [], StackViews()
