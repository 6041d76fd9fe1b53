"""The layout of a figure: a title, a legend, a grid of panels and footnotes.

Positions are computed here, in inches, from the content. matplotlib's layout engines would draw
the figure twice, and its legend measures each label four times.
"""

import functools
import math
import textwrap
from collections.abc import Callable, Iterator
from typing import NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from layerprof.base import formatting as fmt
from layerprof.render.graphs import footnotes, style
from layerprof.render.graphs.text import load_glyph
from layerprof.render.graphs.ticks import AxisTicks
from layerprof.store.run_data import RunData, TraceData

# Lengths in inches.
FIGURE_WIDTH = 9.0
MARGIN = 0.2
COLUMN_GAP = 0.15
PANEL_TITLE_HEIGHT = 0.3
X_AXIS_HEIGHT = 0.55
NOTE_LINE_HEIGHT = 0.15
LEGEND_LINE_HEIGHT = 0.2
LEGEND_HANDLE_WIDTH = 0.33
LEGEND_LABEL_GAP = 0.06
LEGEND_ENTRY_GAP = 0.22

NOTE_LINE_CHARACTERS = 155


class FigureLayout:
    """A figure under construction. Fill `panels`, `legend` and `notes`, then call `finalize`."""

    def __init__(
        self,
        data: RunData | TraceData,
        title: str,
        subtitle: str,
        panel_count: int = 1,
        max_columns: int = 2,
        panel_height: float = 2.9,
    ) -> None:
        self.figure = Figure()
        self.panels: list[Axes] = [self.figure.add_axes((0, 0, 1, 1)) for _ in range(panel_count)]
        self.legend: dict[str, Artist] = {}  # handles by label
        self.legend_descriptions: dict[str, str] = {}  # by label; each is drawn after it
        self.notes: list[str] = []  # empty and duplicate notes are dropped
        self.right_padding = 0.1  # inches reserved to the right of the panels
        self.colorbar_axes: Axes | None = None  # positioned within `right_padding`
        self.title = fmt.format_literal(title, 130)
        self.subtitle = fmt.format_literal(subtitle, 150)
        self._column_count = min(max_columns, panel_count)
        self._panel_height = panel_height
        self._run_note = footnotes.format_run(data)

    @property
    def panel_size(self) -> tuple[float, float]:
        """The width and height in inches. The width is approximate, as it depends on the labels."""
        return (FIGURE_WIDTH - 2 * MARGIN) / self._column_count - 0.9, self._panel_height

    def is_in_first_column(self, panel: Axes) -> bool:
        """Return whether `panel` is the leftmost of its row."""
        return self.panels.index(panel) % self._column_count == 0

    def wrap_notes(self) -> list[str]:
        """Return the lines of the footnote."""
        notes = " ".join([*dict.fromkeys(filter(None, self.notes)), self._run_note])
        return textwrap.wrap(fmt.format_literal(notes, 2000), NOTE_LINE_CHARACTERS)

    def finalize(self) -> Figure:
        """Size the figure, draw its text and legend, position the panels, and return it."""
        note_lines = self.wrap_notes()
        legend_entries = list(self._iter_legend_positions())
        legend_line_count = max((line + 1 for _, _, line in legend_entries), default=0)
        header_height = 0.68 + LEGEND_LINE_HEIGHT * legend_line_count
        has_titles = any(panel.get_title() for panel in self.panels)
        title_height = PANEL_TITLE_HEIGHT if has_titles else 0.1
        row_height = title_height + self._panel_height + X_AXIS_HEIGHT
        row_count = math.ceil(len(self.panels) / self._column_count)
        notes_height = NOTE_LINE_HEIGHT * len(note_lines)
        height = header_height + row_count * row_height + notes_height + MARGIN
        self.figure.set_size_inches(FIGURE_WIDTH, round(height * style.DPI) / style.DPI)

        self._draw_text(self.title, height - 0.32, 12.5, weight="bold")
        self._draw_text(self.subtitle, height - 0.55, 9.5, color=style.MUTED)
        for index, text in enumerate(reversed(note_lines)):
            self._draw_text(text, MARGIN * 0.7 + NOTE_LINE_HEIGHT * index, 7.5, color=style.MUTED)
        for label, x, line in legend_entries:
            self._draw_legend_entry(label, x, height - 0.74 - LEGEND_LINE_HEIGHT * line)
        self._set_panel_positions(height - header_height, row_height)
        for panel in self.panels:
            panel.add_artist(AxisTicks(panel.xaxis))
            panel.add_artist(AxisTicks(panel.yaxis))
        return self.figure

    def _draw_text(self, text: str, y: float, font_size: float, **properties: str) -> None:
        """Draw a line of `text` at the left margin, with a smaller font if it is too wide."""
        width = (1.15 if "weight" in properties else 1) * _estimate_text_width(text, font_size)
        size = font_size * min(1, (FIGURE_WIDTH - 2 * MARGIN) / max(width, 1))
        inches = self.figure.dpi_scale_trans
        self.figure.text(MARGIN, y, text, properties, size=size, transform=inches)

    def _iter_legend_positions(self) -> Iterator[tuple[str, float, int]]:
        """Yield each entry's label, left edge and line index, wrapping at the right margin."""
        x, line = MARGIN, 0
        for label in self.legend:
            width = LEGEND_HANDLE_WIDTH + LEGEND_LABEL_GAP
            width += _estimate_text_width(self._format_legend_text(label))
            if x > MARGIN and x + width > FIGURE_WIDTH - MARGIN:
                x, line = MARGIN, line + 1
            yield label, x, line
            x += width + LEGEND_ENTRY_GAP

    def _draw_legend_entry(self, label: str, x: float, y: float) -> None:
        artist, inches = self.legend[label], self.figure.dpi_scale_trans
        right = x + LEGEND_HANDLE_WIDTH
        handle: Artist = Rectangle((x, y - 0.045), LEGEND_HANDLE_WIDTH, 0.09)
        if isinstance(artist, Line2D):
            handle = Line2D([x, x + LEGEND_HANDLE_WIDTH / 2, right], [y] * 3, markevery=[1])
        handle.update_from(artist)
        handle.set(transform=inches, clip_on=False)
        self.figure.add_artist(handle)
        text = self._format_legend_text(label)
        self.figure.text(right + LEGEND_LABEL_GAP, y - 0.045, text, transform=inches)

    def _format_legend_text(self, label: str) -> str:
        description = self.legend_descriptions.get(label)
        return f"{label}: {description}" if description else label

    def _set_panel_positions(self, top: float, row_height: float) -> None:
        column_count, figure_height = self._column_count, self.figure.get_figheight()
        gutters = [
            max(map(_estimate_y_axis_width, self.panels[column::column_count]))
            for column in range(column_count)
        ]
        right_margin = MARGIN + self.right_padding
        gaps = COLUMN_GAP * (column_count - 1)
        panel_width = (FIGURE_WIDTH - MARGIN - right_margin - sum(gutters) - gaps) / column_count

        def set_position(axes: Axes, left: float, bottom: float, width: float) -> None:
            origin = (left / FIGURE_WIDTH, bottom / figure_height)
            axes.set_position((*origin, width / FIGURE_WIDTH, self._panel_height / figure_height))

        for index, panel in enumerate(self.panels):
            row, column = divmod(index, column_count)
            left = MARGIN + sum(gutters[: column + 1]) + column * (panel_width + COLUMN_GAP)
            set_position(panel, left, top - (row + 1) * row_height + X_AXIS_HEIGHT, panel_width)
            # Explicit label positions keep matplotlib from measuring every tick on each draw.
            panel.xaxis.set_label_coords(0.5, -0.27 / self._panel_height)
            panel.yaxis.set_label_coords(-(gutters[column] - 0.17) / panel_width, 0.5)
            for text in (panel.title, panel.xaxis.label):
                font_size = float(text.get_fontsize())
                if (text_width := _estimate_text_width(text.get_text(), font_size)) > panel_width:
                    text.set_fontsize(font_size * panel_width / text_width)
        if self.colorbar_axes:
            left = FIGURE_WIDTH - right_margin + COLUMN_GAP
            set_position(self.colorbar_axes, left, top - row_height + X_AXIS_HEIGHT, 0.14)


class GraphSpec(NamedTuple):
    """A graph that is not built until it has been selected. `build` must be picklable."""

    name: str
    build: Callable[[], FigureLayout]
    impl: str = ""  # `impl` and `case` are copied to the Graph
    case: str = ""


def _estimate_y_axis_width(panel: Axes) -> float:
    """Return the inches needed for the tick labels and the label of the y axis."""
    labels = panel.yaxis.get_major_formatter().format_ticks(list(panel.yaxis.get_majorticklocs()))
    tick_label_width = max(map(_estimate_text_width, labels), default=0.1)
    return tick_label_width + (0.33 if panel.get_ylabel() else 0.1)


def _estimate_text_width(text: str, font_size: float = 9) -> float:
    """Return the width of `text` in inches, without kerning."""
    font_path = _find_font()
    return sum(load_glyph(font_path, character).advance for character in text) * font_size / 72


@functools.cache
def _find_font() -> str:
    return findfont(style.FONT)
