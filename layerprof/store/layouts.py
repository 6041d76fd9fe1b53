"""The files of a results directory. One directory can hold both a sweep and a trace."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from layerprof.store import columns
from layerprof.store.captures import get_capture_names

MEMORY_DIRECTORY = "memory"  # holds a trace's images and the data that they are drawn from
TIMELINES_DIRECTORY = "timelines"
STACKS_DIRECTORY = "stacks"


class Layout(NamedTuple):
    """The files of a sweep or of a trace, relative to the results directory."""

    run_file: str  # the JSON file that describes the run
    tables: Mapping[str, str]  # file by table name; the last, `results`, has one row per point

    def build_headers(self, run: Mapping[str, Any]) -> dict[str, list[str]]:
        """Return each table's column names for `run`, the content of the run file."""
        params, events = run["params"], run["config"]["events"]
        headers = {name: list(table) for name, table in columns.DETAILS.items()}
        headers["threads"] += [event for event in events if event not in columns.THREADS]
        captures, metrics = get_capture_names(run), list(run["config"]["metrics"])
        headers["samples"] += captures
        headers |= {
            "trace": [*columns.POINT, *params, *columns.TRACE],
            "curves": list(columns.CURVES),
            "results": columns.build_results_header(params, events, metrics, captures),
        }
        return {name: headers[name] for name in self.tables}


SWEEP = Layout("run.json", {name: f"{name}.csv" for name in (*columns.DETAILS, "results")})
TRACE = Layout(
    "trace.json",
    {
        "trace": "trace.csv",
        "curves": f"{MEMORY_DIRECTORY}/curves.csv",
        "notes": f"{MEMORY_DIRECTORY}/notes.csv",
        "results": f"{MEMORY_DIRECTORY}/points.csv",
    },
)


def get_timeline_path(directory: Path, point: object) -> Path:
    """Return the file with one call of `point`, in the trace event format that Perfetto opens."""
    return directory / TIMELINES_DIRECTORY / f"point-{point}.json"


def get_stacks_path(directory: Path, point: object, suffix: str = ".json") -> Path:
    """Return the file with `point`'s call stacks. Flame graph tools read the suffix .folded."""
    return directory / STACKS_DIRECTORY / f"point-{point}{suffix}"


def get_accesses_path(directory: Path, point: object) -> Path:
    """Return the file with a sample of `point`'s accesses, which are too many for a CSV."""
    return directory / MEMORY_DIRECTORY / f"accesses-{point}.npz"
