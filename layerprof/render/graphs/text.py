"""Renderers that measure and draw text from cached glyph outlines.

matplotlib shapes a string each time that it measures or draws it, and rasterizes every glyph again,
which takes longer than the rest of a figure. Latin text needs no shaping: each glyph follows the
advance of the previous one. Other scripts are left to matplotlib.
"""

import functools
import itertools
import re
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ft2font import LoadFlags
from matplotlib.path import Path
from matplotlib.transforms import Affine2D
from numpy.typing import NDArray

UNSHAPED_TEXT = re.compile(r"[ -~\xa0-\xff→]+")
OUTLINE_SIZE = 100  # the points at which outlines are loaded


class Glyph(NamedTuple):
    """An outline and its metrics, in ems."""

    vertices: NDArray[np.float64]
    codes: NDArray[np.uint8]
    advance: float
    ascent: float
    descent: float


@functools.cache
def load_glyph(font_path: str, character: str) -> Glyph:
    """Return the glyph of `character`. One that the font lacks is empty, and one em wide."""
    font = get_font(font_path)
    if not font.get_char_index(ord(character)):
        return Glyph(np.empty((0, 2)), np.empty(0, np.uint8), 1, 0, 0)
    font.clear()
    font.set_size(OUTLINE_SIZE, 72)
    advance = font.load_char(ord(character), LoadFlags.NO_HINTING).linearHoriAdvance / 2**16
    vertices, codes = map(np.array, font.get_path())
    vertices, advance = vertices / OUTLINE_SIZE, advance / OUTLINE_SIZE
    ys = vertices[:, 1]
    return Glyph(vertices, codes, advance, ys.max(initial=0), -ys.min(initial=0))


def _load_glyphs(text: str, font: FontProperties) -> list[Glyph]:
    return list(map(functools.partial(load_glyph, findfont(font)), text))


class _CachedMetrics(RendererBase):
    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: Any
    ) -> tuple[float, float, float]:
        if ismath or not UNSHAPED_TEXT.fullmatch(s):
            return super().get_text_width_height_descent(s, prop, ismath)
        _, _, advances, ascents, descents = zip(*_load_glyphs(s, prop), strict=True)
        em = cast(float, self.points_to_pixels(prop.get_size_in_points()))
        return em * sum(advances), em * (max(ascents) + max(descents)), em * max(descents)


class SvgRenderer(_CachedMetrics, RendererSVG):
    """Writes text as elements, so it only has to measure it."""


class PngRenderer(_CachedMetrics, RendererAgg):
    """Fills the outlines of a string as one path."""

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        if ismath or not UNSHAPED_TEXT.fullmatch(s):
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)  # type: ignore[no-untyped-call]
            return
        outlines, codes, advances, _, _ = zip(*_load_glyphs(s, prop), strict=True)
        origins = list(itertools.accumulate(advances[:-1], initial=0.0))
        vertices = np.concatenate(outlines)
        vertices[:, 0] += np.repeat(origins, list(map(len, codes)))
        em = prop.get_size_in_points() * self.dpi / 72
        # `y` is measured from the top. A baseline between two rows of pixels would be blurred.
        transform = Affine2D().scale(em).rotate_deg(angle).translate(x, round(self.height - y))
        gc.set_linewidth(0)
        gc.set_snap(False)
        self.draw_path(gc, Path(vertices, np.concatenate(codes)), transform, gc.get_rgb())  # type: ignore[no-untyped-call]
