"""Runs single sources on a plan's points, without timing, storing or plotting anything."""

from unittest import mock

from layerprof.api.trace import plan_trace
from layerprof.config.sweep import load_sweep
from layerprof.config.trace import TraceOptions
from layerprof.executors.pool import WorkerPool
from layerprof.executors.registry import create_executor
from layerprof.plan.plan import make_plan
from layerprof.store.rows import ResultRow
from layerprof.sweep.hardware import Hardware
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sources import MemoryTrace, RaceCheck, translator


def run_source(source_class, plan, scratch_directory=None, **columns):
    """Return each point's result from one source. `columns` are the initial cells of its row."""
    points = [point for point in plan.points if point.variants]
    results = [PointResult(point, row=ResultRow(**columns)) for point in points]
    with WorkerPool(plan) as pool:
        source = source_class(pool, Hardware(), scratch_directory)

        def measure_point(result):
            source.measure(create_executor(pool, result.point), result)

        list(pool.map_concurrently(measure_point, results))
    return results


def trace_points(config=None, **keys):
    """Return each point's result from a full trace."""
    return run_source(MemoryTrace, plan_trace(config, TraceOptions(pictured_points=0), **keys))


def check_races(config=None, **keys):
    """Run only the race check, so that a wrong output cannot be what reveals a race."""
    plan = make_plan(*load_sweep(config, **{"counters": "time"} | keys))
    # Only without the translator does the race check also simulate misses.
    with mock.patch.object(translator, "is_available", lambda: False):
        return run_source(RaceCheck, plan)


def select_results(results, *impls):
    """Return the results of the variants `impls`, each of which must have some."""
    assert set(impls) <= {result.point.impl for result in results}
    return [result for result in results if result.point.impl in impls]


def assert_race_check(results, expected):
    assert results
    assert not [(str(r.point), r.notes) for r in results if r.row.race_check != expected]


def get_reasons(result):
    return [note.reason for note in result.notes]


def get_tensor_rows(result, tensor):
    return [row for row in result.trace_rows if row.tensor == tensor]


def find_marker(file, name):
    """Return "file:line" for the only line of `file` that ends with the comment `// name`."""
    lines = enumerate(file.read_text().splitlines(), 1)
    (number,) = (number for number, line in lines if line.endswith(f"// {name}"))
    return f"{file.name}:{number}"
