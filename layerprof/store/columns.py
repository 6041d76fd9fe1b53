"""The columns of every stored table by name, derived from the row classes, and special values."""

from collections.abc import Sequence

from layerprof.store import rows
from layerprof.store.captures import list_capture_columns
from layerprof.store.rows import PROJECTED as PROJECTED
from layerprof.store.rows import SIMULATED as SIMULATED
from layerprof.store.schema import get_columns

FORMAT = 4

LAB_VARIANTS = ("baseline", "nn", "b", "n", "i")  # the lab numbers these from 1
STEP = "train_model"  # the `function` of a training step
PROGRAM = "main"  # the `function` of a program
CUDA = "cuda"  # the `isa` of a point that runs on a GPU

# The sections of results.csv. DERIVED maps each column to its formula.
POINT = get_columns(rows.PointRow)
MEASURED = get_columns(rows.MeasuredColumns, inherited=False)
DERIVED = {
    name: column.meaning
    for name, column in get_columns(rows.DerivedColumns, inherited=False).items()
}
STATE = get_columns(rows.ResultRow, inherited=False)
RESULTS = get_columns(rows.ResultRow)

# The columns of POINT, besides `omp_threads`, that change how a variant runs but not its problem.
SETTING_COLUMNS = ("isa", "compiler", "flags", "nvcc_flags", "wait_policy", "bind", "ranks")

LINK = get_columns(rows.DetailRow)
SOURCES = {name: STATE[name] for name in ("IC_source", "misses_source", "cycles_source")}
DEVICE_COUNTS = tuple(name for name in MEASURED if MEASURED[name].source == "device_source")
DETAILS = {table: get_columns(row_class) for table, row_class in rows.DETAIL_ROW_CLASSES.items()}
THREADS = DETAILS["threads"]
SAMPLES = DETAILS["samples"]
NOTES = DETAILS["notes"]
CURVES = get_columns(rows.CurveRow)
TRACE = get_columns(rows.TraceRow, inherited=False)  # these follow POINT and the parameters

MISS_CAUSES = ("cold", "capacity", "conflict", "true_sharing", "false_sharing")
TRACE_COUNTS = tuple(
    name
    for name, column in TRACE.items()
    if column.kind is not str and name not in ("thread", "point")
)

# Descriptions of the values of `tensor` that are not a buffer's name.
UNNAMED_MEMORY = {
    "scratch": "scratch (memory that the call allocates)",
    "other": "a shared variable (on a stack, static, or in no named buffer)",
}

# A `core_pace` below this fraction of another indicates that other work ran on the core. On an
# otherwise idle core, readings are within 2% of each other.
SHARED_CORE_PACE_RATIO = 0.95

# The values of `IC_source` whose counts exclude spin-waiting.
EXACT_IC_SOURCES = ("translated", "valgrind", "blocks")
# The columns of lines.csv in which those sources store a line's instructions.
LINE_IC_COLUMNS = ("translated_IC", "block_IC", "valgrind_IC")

# The sources that every table, graph and page must label.
NOT_MEASURED = (SIMULATED, "estimated", "extrapolated", PROJECTED)


def build_results_header(
    params: list[str], events: list[str], metrics: list[str], captures: Sequence[str] = ()
) -> list[str]:
    """Return the column names of results.csv for a run with these extra columns."""
    extra_events = [name for name in events if name not in MEASURED]
    added_measurements = [*extra_events, *list_capture_columns(captures)]
    return [*POINT, *params, *MEASURED, *added_measurements, *DERIVED, *metrics, *STATE]
