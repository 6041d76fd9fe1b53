"""Thread 0's translated IC and simulated misses, divided by those of the lab's published table."""

import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import pandas as pd

import layerprof
from layerprof.config.sweep import load_sweep
from layerprof.executors.pool import WorkerPool
from layerprof.executors.registry import create_executor
from layerprof.plan.plan import make_plan
from layerprof.store.columns import LAB_VARIANTS
from layerprof.store.rows import ResultRow
from layerprof.sweep.hardware import Hardware
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sources import TranslatedCounts, translator

PUBLISHED = Path(__file__).parents[2] / "tests" / "data" / "lab_table.txt"


def count_points(config: str) -> list[PointResult]:
    """Count with a sweep's source, without timing the points."""
    plan = make_plan(*load_sweep(config, impl=list(LAB_VARIANTS)))
    results = [PointResult(p, row=ResultRow(ET=1, team_size=p.threads)) for p in plan.points]
    with tempfile.TemporaryDirectory() as scratch, WorkerPool(plan) as pool:
        source = TranslatedCounts(pool, Hardware(), Path(scratch))

        def measure_point(result: PointResult) -> None:
            source.measure(create_executor(pool, result.point), result)

        with mock.patch.object(translator, "_locate_stored_report", return_value=None):
            list(pool.map_concurrently(measure_point, results))
    return results


def compute_ratios(results: list[PointResult], column: str) -> pd.DataFrame:
    actual = pd.Series(
        {(r.point.impl, r.point.threads): r.threads[0].get_value(column) for r in results}
    )
    published = layerprof.load(PUBLISHED).df.set_index(["impl", "omp_threads"])[column]
    return (actual / published.loc[actual.index].to_numpy()).unstack().loc[list(LAB_VARIANTS)]


if __name__ == "__main__":
    for config in sys.argv[1:] or ("lab-machine", "lab"):
        start = time.perf_counter()
        results = count_points(config)
        print(f"{config}.toml: {len(results)} points in {time.perf_counter() - start:.1f} s")
        for column in ("IC", "misses"):
            table = compute_ratios(results, column).to_string(float_format="{:.3f}".format)
            print(f"{column}, by threads\n{table}\n")
