import pytest

from layerprof.executors.pool import WorkerPool
from layerprof.sweep.check import check_point
from layerprof.sweep.point_result import PointResult


@pytest.fixture
def check_points(plan):
    """A function that runs only the result check, and returns each point's PointRecord."""

    def run_checks(**keys):
        sweep_plan = plan(**{"counters": "time", "races": False, "wait_policy": "passive"} | keys)
        results = [PointResult(point) for point in sweep_plan.points if point.variants]
        with WorkerPool(sweep_plan) as pool:
            for result in results:
                check_point(pool, result)
        return [result.to_record() for result in results]

    return run_checks
