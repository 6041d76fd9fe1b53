"""Progress display. It has no background thread, so it never draws while a kernel is timed."""

import html
import math
import sys
import time
import uuid
from typing import Protocol, Self

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from layerprof.base.ipython import is_in_notebook


class View(Protocol):
    """An output device for progress."""

    interval: float  # minimum seconds between two calls of `draw`

    def draw(self, fraction: float, text: str) -> None: ...

    def show_text(self, text: str) -> None: ...

    def close(self) -> None: ...


class TerminalBar:
    """A progress bar for an interactive terminal."""

    interval = 0.1

    def __init__(self, console: Console) -> None:
        self._bar = Bar(
            *(BarColumn(24), TaskProgressColumn(), TimeElapsedColumn()),
            TextColumn("{task.description}", markup=False),
            console=console,
            auto_refresh=False,
            transient=True,
        )
        self._task = self._bar.add_task("", total=1)
        self._bar.start()

    def draw(self, fraction: float, text: str) -> None:
        self._bar.update(self._task, completed=fraction, description=text, refresh=True)

    def show_text(self, text: str) -> None:
        self._bar.console.out(f"{text}\n", highlight=False)

    def close(self) -> None:
        self._bar.stop()


class NotebookBar:
    """A progress bar in plain HTML, which needs no widget extension."""

    interval = 0.3

    def __init__(self) -> None:
        self._display_id, self._start_time = uuid.uuid4().hex, time.monotonic()
        self._texts_markup = ""
        self._show("", "", update=False)

    def draw(self, fraction: float, text: str) -> None:
        label = f"{fraction:.0%}, {time.monotonic() - self._start_time:.0f} s: {text}"
        bar = f'<progress value="{fraction:.3f}"></progress> {html.escape(label)}'
        self._show(self._texts_markup + bar, label)

    def show_text(self, text: str) -> None:
        """The text disappears with the bar, since the cell's result replaces it."""
        self._texts_markup += f"<pre>{html.escape(text)}</pre>"
        self._show(self._texts_markup, text)

    def close(self) -> None:
        self._show("", "")

    def _show(self, markup: str, plain_text: str, update: bool = True) -> None:
        from IPython.display import display

        bundle = {"text/html": markup, "text/plain": plain_text}
        display(bundle, raw=True, display_id=self._display_id, update=update)  # type: ignore[no-untyped-call]


class LogLines:
    """Progress as separate lines, for a stderr that is not a terminal."""

    interval = 5.0

    def draw(self, fraction: float, text: str) -> None:
        print(f"{fraction:4.0%}  {text}", file=sys.stderr, flush=True)

    def show_text(self, text: str) -> None:
        print(f"\n{text}\n", file=sys.stderr, flush=True)

    def close(self) -> None:
        pass


class Progress:
    """A context manager that displays progress towards `total`, if `visible`."""

    def __init__(self, total: float, visible: bool = True) -> None:
        self._total, self.is_visible = total, visible
        self._completed, self._last_draw_time, self._status = 0.0, -math.inf, ""
        self._view: View | None = None

    def set_status(self, text: str) -> None:
        """Set the status text, and redraw if the view's interval has elapsed."""
        self._status = text
        if self._view and time.monotonic() - self._last_draw_time >= self._view.interval:
            self._last_draw_time = time.monotonic()
            self._view.draw(min(1, self._completed / self._total) if self._total else 1, text)

    def show_text(self, text: str) -> None:
        """Show an intermediate result above the progress."""
        if self._view:
            self._view.show_text(text)

    def advance(self, amount: float) -> None:
        """Add `amount` to the completed work."""
        self._completed += amount
        self.set_status(self._status)

    def __enter__(self) -> Self:
        if self.is_visible and is_in_notebook():
            self._view = NotebookBar()
        elif self.is_visible:
            console = Console(stderr=True, force_jupyter=False)
            self._view = TerminalBar(console) if console.is_terminal else LogLines()
        return self

    def __exit__(self, *_: object) -> None:
        if self._view:
            self._view.close()
