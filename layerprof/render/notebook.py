"""HTML for displaying results in a notebook."""

import base64
from html import escape

from layerprof.render.graphs import Graph, Graphs
from layerprof.render.terminal import Summary

INLINE_GRAPH_COUNT = 2  # the main graphs are first in the list
# These classes keep MathJax from typesetting the text between two dollar signs.
NO_MATH_CLASSES = "tex2jax_ignore mathjax_ignore"


def render_summary_html(summary: Summary) -> str:
    """Return the title, warning, table and notes of `summary` as escaped HTML."""
    table = summary.table.to_html(index=False, border=0, escape=True)
    notes = "<br>".join(map(escape, summary.notes))
    header = "<br>".join(map(escape, filter(None, (summary.title, summary.warning))))
    return f'<div class="{NO_MATH_CLASSES}"><b>{header}</b>{table}<p>{notes}</p></div>'


def render_results_html(summary: Summary, graphs: Graphs | None) -> str:
    """Return `summary` and the first `graphs` as HTML. `graphs` is None if none were drawn."""
    parts = [render_summary_html(summary), *map(_render_image, (graphs or [])[:INLINE_GRAPH_COUNT])]
    if graphs is None:
        parts.append("<p><code>.plot()</code> draws the graphs.</p>")
    elif len(graphs) > INLINE_GRAPH_COUNT:
        parts.append(f"<p><code>.graphs</code> shows all {len(graphs)} graphs.</p>")
    return "\n".join(parts)


def _render_image(graph: Graph) -> str:
    url = f"data:image/png;base64,{base64.b64encode(graph.png).decode()}"
    return f'<img src="{url}" alt="{escape(graph.title)}" width="760" style="max-width: 100%">'
