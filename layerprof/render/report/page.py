"""Renders the report from its template, page.html."""

import base64
import dataclasses
import hashlib
from collections.abc import Sequence
from importlib import resources

import jinja2

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.render.explain import explain
from layerprof.render.graphs import Graph, Graphs
from layerprof.render.report import details, listing, metadata, summary
from layerprof.render.report.findings import remove_repetitions
from layerprof.render.report.variants import build_variant_sections
from layerprof.store.layouts import MEMORY_DIRECTORY
from layerprof.store.run_data import RunData

MAX_MEMORY_PICTURE_BYTES = 2**24  # for all pictures of the trace together


def render_page(data: RunData, graphs: Sequence[Graph]) -> str:
    """Return the HTML of the report. The first of `graphs` is shown beside the summary."""
    script = _read_resource("page.js")
    explanation = explain(data)
    findings = remove_repetitions(explanation.findings, explanation.actions)
    explanation = dataclasses.replace(explanation, findings=findings)
    variant_sections = build_variant_sections(data, explanation, graphs[1:])
    section_ids = {section.impl: section.id for section in variant_sections}
    summary_table, full_summary_table = summary.build_summary_tables(
        explanation.summary, section_ids
    )
    comparison_graphs = [graph for graph in graphs[1:] if graph.impl not in section_ids]
    memory_pictures, omitted_picture_count = _read_memory_pictures(data)
    sources = data.run.get("sources", {})
    page = _TEMPLATE.render(
        name=data.name,
        header_items=_list_header_items(data),
        warnings=explanation.warnings,
        summary_table=summary_table,
        full_summary_table=full_summary_table,
        layer_table=summary.build_layer_table(data),
        actions=explanation.actions,
        main_graphs=graphs[:1],
        variants=variant_sections,
        graphs_by_case=group_by(comparison_graphs, lambda graph: graph.case),
        graphs_note=graphs.note if isinstance(graphs, Graphs) else "",
        findings=[finding for finding in findings if finding.impl not in section_ids],
        section_ids=section_ids,
        result_tables=details.build_result_tables(data),
        thread_tables=details.build_thread_tables(data),
        trace_table=details.build_trace_table(data),
        memory_pictures=memory_pictures,
        omitted_picture_count=omitted_picture_count,
        sources=[listing.build_plain_listing(file, text) for file, text in sources.items()],
        machine=metadata.describe_machine(data),
        method=metadata.describe_method(data),
        config=metadata.format_config(data),
        style=_read_resource("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="replace").decode()  # a file name may not be valid UTF-8


def _read_resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _to_data_url(image_type: str, content: bytes) -> str:
    """Encode an image for `<img>`, where an SVG cannot run scripts and its ids cannot collide."""
    return f"data:image/{image_type};base64,{base64.b64encode(content).decode()}"


def _list_header_items(data: RunData) -> list[str]:
    """Return the number of points, the processor, the start time and layerprof's version."""
    status_counts = data.df["status"].value_counts()
    failures = [f"{count:,} {status}" for status, count in status_counts.items() if status != "ok"]
    items = [
        fmt.format_count(len(data.df), "point") + (f" ({', '.join(failures)})" if failures else ""),
        data.run.get("machine", {}).get("cpu"),
        str(data.run.get("started", ""))[:16].replace("T", " "),
        f"layerprof {data.run.get('layerprof', '')}" if data.run else "",
    ]
    return [str(item) for item in items if item]


def _read_memory_pictures(data: RunData) -> tuple[dict[str, bytes], int]:
    """Return the trace's PNG files by stem, and the number omitted to limit the page's size."""
    if data.directory is None or data.trace.empty:
        return {}, 0
    paths = sorted((data.directory / MEMORY_DIRECTORY).rglob("*.png"))
    paths = [path for path in paths if path.is_file() and not path.is_symlink()]
    pictures, total_bytes = {}, 0
    for path in paths:
        total_bytes += path.stat().st_size
        if total_bytes > MAX_MEMORY_PICTURE_BYTES:
            break
        pictures[path.stem] = path.read_bytes()
    return pictures, len(paths) - len(pictures)


_TEMPLATE = jinja2.Environment(
    autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
).from_string(
    _read_resource("page.html"), {"to_data_url": _to_data_url, "format_count": fmt.format_count}
)
