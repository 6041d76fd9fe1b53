"""The result of `measure`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from layerprof.api.in_process.counters import SOURCE, Counts
from layerprof.api.in_process.cpu_times import CpuTimes, Times, read_thread_name
from layerprof.base import formatting as fmt
from layerprof.base.units import format_quantity, format_seconds
from layerprof.sweep import usage

if TYPE_CHECKING:
    import pandas as pd

    from layerprof.render.terminal import Summary

T = TypeVar("T")

EXITED_THREADS_NAME = "(ended during the call)"
COLUMN_MEANINGS = {
    "ET": "wall time",
    "cpu_time": "on a CPU, spinning included",
    "user_time": "of that, in user mode",
    "kernel_time": "of that, in the kernel",
    "busy_cpus": "cpu_time / ET",
    "TIC": "instructions",
    "Tcycles": "user-mode cycles",
    "Tmisses": "L1 data misses",
    "CPI": "Tcycles / TIC",
    "context_switches": "times that a thread left its CPU",
    "page_faults": "page faults",
}
SOURCES = ("IC_source", "cycles_source", "misses_source")


@dataclass(frozen=True, repr=False)
class Measurement(Generic[T]):
    """The times and counts of a call, per repetition and summed over all threads."""

    name: str
    value: T  # the return value of the last call
    reps: int
    ET: float  # mean seconds per call
    cpu_time: float
    user_time: float
    kernel_time: float
    context_switches: float
    page_faults: float
    TIC: float | None
    Tcycles: float
    Tmisses: float | None
    IC_source: str | None
    cycles_source: str
    misses_source: str | None
    notes: list[str]
    thread_rows: list[dict[str, Any]] = field(default_factory=list)

    @property
    def busy_cpus(self) -> float:
        """The mean number of CPUs in use."""
        return self.cpu_time / self.ET

    @property
    def CPI(self) -> float | None:
        """Cycles per instruction, or None if instructions were not counted."""
        return self.Tcycles / self.TIC if self.TIC else None

    @property
    def df(self) -> "pd.DataFrame":
        """One row, so that measurements can be joined with pd.concat."""
        import pandas as pd

        row = {name: getattr(self, name) for name in ("name", "reps", *COLUMN_MEANINGS, *SOURCES)}
        return pd.DataFrame([row]).astype(dict.fromkeys(COLUMN_MEANINGS, float))

    @property
    def threads(self) -> "pd.DataFrame":
        """A row per thread, the calling thread first.

        Threads that were created during the call are counted in their creator's hardware counts.
        """
        import pandas as pd

        sources = {name: getattr(self, name) for name in SOURCES}
        rows = pd.DataFrame(self.thread_rows).assign(**sources)
        return rows.astype({"tid": "Int64", "IC": float, "cycles": float, "misses": float})

    def _build_summary(self) -> "Summary":
        import pandas as pd

        from layerprof.render.terminal import Summary

        count_sources = {
            "TIC": self.IC_source,
            "Tcycles": self.cycles_source,
            "CPI": self.cycles_source,
        }
        sources = {"ET": "measured", "Tmisses": self.misses_source, **count_sources}
        rows = []
        for name, meaning in COLUMN_MEANINGS.items():
            if (value := getattr(self, name)) is not None:
                format_value = format_seconds if name.endswith(("ET", "_time")) else format_quantity
                rows.append((name, format_value(value), sources.get(name, usage.SOURCE), meaning))
        table = pd.DataFrame(rows, columns=["", "per call", "source", "meaning"])
        calls = fmt.format_count(self.reps, "call")
        return Summary(f"{self.name}: {calls}, all threads", table, self.notes)

    def __repr__(self) -> str:
        return str(self._build_summary())

    def _repr_html_(self) -> str:
        from layerprof.render.notebook import render_summary_html

        return render_summary_html(self._build_summary())


def build_measurement(
    name: str,
    value: T,
    reps: int,
    runtime: float,
    calling_thread: int,
    cpu_times: CpuTimes,
    counts: Counts,
    get_clock_mhz: Callable[[], float],
) -> Measurement[T]:
    """Convert the totals of `reps` calls to a Measurement. The clock is measured only if needed."""

    def build_row(times: Times, hardware: dict[str, float | None]) -> dict[str, Any]:
        cpu_time = max(0, times["cpu_time"]) / reps
        user_time = cpu_time * usage.compute_user_fraction(times["user_ticks"], times["ticks"])
        row = {"cpu_time": cpu_time, "user_time": user_time, "kernel_time": cpu_time - user_time}
        per_call = {key: None if count is None else count / reps for key, count in hardware.items()}
        if "cycles" in counts.reasons:
            per_call["cycles"] = usage.estimate_cycles(user_time, get_clock_mhz())
        return {**row, "IC": None, "misses": None, **per_call}

    live_threads, hardware_counts = cpu_times.threads, counts.by_thread.items()
    rows = []
    for thread in sorted(live_threads, key=lambda thread: thread != calling_thread):
        thread_counts = {column: values.get(thread) for column, values in hardware_counts}
        row = build_row(live_threads[thread], thread_counts)
        rows.append({"tid": thread, "name": read_thread_name(thread), **row})

    exited_times = {
        clock: max(0, cpu_times.process[clock] - sum(t[clock] for t in live_threads.values()))
        for clock in live_threads[calling_thread]
    }
    exited_counts: dict[str, float | None] = {
        column: sum(values[thread] for thread in values.keys() - live_threads.keys()) or None
        for column, values in hardware_counts
    }
    # The clocks are read sequentially, so a small remainder does not imply that a thread exited.
    tolerance = max(1e-4, 0.01 * cpu_times.process["cpu_time"])
    if exited_times["cpu_time"] > tolerance or any(exited_counts.values()):
        row = build_row(exited_times, exited_counts)
        rows.append({"tid": None, "name": EXITED_THREADS_NAME, **row})

    total = build_row(cpu_times.process, {c: sum(values.values()) for c, values in hardware_counts})
    notes = [f"No {key}: {reason}." for key, reason in counts.reasons.items() if key != "cycles"]
    if "cycles" in counts.reasons:
        notes.append(f"Cycles are estimated: user_time × a clock of {get_clock_mhz():.0f} MHz.")
    return Measurement(
        name=name,
        value=value,
        reps=reps,
        ET=runtime / reps,
        cpu_time=total["cpu_time"],
        user_time=total["user_time"],
        kernel_time=total["kernel_time"],
        context_switches=cpu_times.process["context_switches"] / reps,
        page_faults=cpu_times.process["page_faults"] / reps,
        TIC=total["IC"],
        Tcycles=total["cycles"],
        Tmisses=total["misses"],
        IC_source=None if "IC" in counts.reasons else SOURCE,
        cycles_source="estimated" if "cycles" in counts.reasons else SOURCE,
        misses_source=None if "misses" in counts.reasons else SOURCE,
        notes=notes,
        thread_rows=rows,
    )
