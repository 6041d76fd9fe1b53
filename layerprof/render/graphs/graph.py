"""Rendered graphs. This module does not import matplotlib."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from layerprof.base.errors import make_choice_error


@dataclass(frozen=True, repr=False)
class Graph:
    """One graph as PNG and SVG. A notebook displays the PNG."""

    name: str  # the stem of its file names
    title: str
    png: bytes
    svg: bytes
    case: str = ""  # the label of its case, if the sweep has several
    impl: str = ""  # its variant; empty if it compares variants

    def __repr__(self) -> str:
        return f"<Graph {self.name}: {self.title}>"

    def _repr_png_(self) -> bytes:
        return self.png

    def get_files(self) -> dict[str, bytes]:
        """Return the contents of NAME.png and NAME.svg, by file name."""
        return {f"{self.name}.png": self.png, f"{self.name}.svg": self.svg}

    def save(self, directory: str | Path) -> None:
        """Write NAME.png and NAME.svg to `directory`, creating it if necessary."""
        Path(directory).mkdir(parents=True, exist_ok=True)
        for name, content in self.get_files().items():
            Path(directory, name).write_bytes(content)


class Graphs(list[Graph]):
    """A list of graphs, all of which a notebook displays. `note` explains any omissions."""

    def __init__(self, graphs: Iterable[Graph] = (), note: str = "") -> None:
        super().__init__(graphs)
        self.note = note

    def named(self, name: str) -> Graph:
        """Return the graph called `name`. Raise InputError, listing the names, if there is none."""
        for graph in self:
            if graph.name == name:
                return graph
        raise make_choice_error("graph", name, [graph.name for graph in self])

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(*self)  # type: ignore[no-untyped-call]
        if self.note:
            print(self.note)
