"""How a sampler's report becomes stacks, and what it covers."""

from types import SimpleNamespace

import pytest

from layerprof.store.profile import OPERATING_SYSTEM
from layerprof.store.rows import ResultRow
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sources.call_stacks import build_samples, merge_stacks
from layerprof.sweep.sources.coverage import (
    MIN_RETRY_INTERVAL,
    compute_coverage,
    select_retry_interval,
)
from layerprof.sweep.sources.sampler_reply import StacksReply


def make_reply(paths, **fields):
    """Return a reply in which each of `paths`, the outermost frame first, took one second."""
    names = sorted({name for path in paths for name in path.split()})
    frames = [
        {"module": f"/{library}", "address": index, "locations": [(function, "", 0)]}
        for index, (library, function) in enumerate(name.split(":") for name in names)
    ]
    sample = {"thread": 0, "state": "user", "system_call": "", "is_complete": True, "count": 1}
    sample["elapsed_seconds"] = 0.5
    report = {
        "method": "perf_event",
        "covers_kernel": True,
        "threads": [{"process": 0, "row": 0, "rank": None}],
        "frames": frames,
        "stacks": [
            sample | {"seconds": 1, "frames": list(map(names.index, reversed(path.split())))}
            for path in paths
        ],
        "lost_sample_count": 0,
        "started_thread_count": 1,
        "sampled_time": len(paths),
        "cpu_time": 4,
        "attached_time": 4,
        "user_fraction": 0.25,
    }
    return StacksReply.model_validate({"reports": [report | fields], "seconds": [4], "calls": 1})


def build_stacks(reply):
    result = PointResult(SimpleNamespace(builds=(), ranks=None, threads=1), row=ResultRow(ET=4))
    return [sample.stack for sample in build_samples(result, reply)]


def test_layerprofs_frames_and_time_are_removed():
    harness = "layerprof-worker:_start libc.so.6:start layerprof-worker:main"
    reply = make_reply(
        [
            f"{harness} k.so:solve libobserver.so:GOMP_parallel k.so:solve._omp_fn.0",
            f"{harness} k.so:solve libobserver.so:GOMP_parallel",
            f"{harness} libc.so.6:clock_gettime linux-vdso.so.1:",
            harness,
        ]
    )
    (stack,) = build_stacks(reply)
    assert [(frame.function, frame.is_region) for frame in stack.frames] == [
        ("solve", False),
        ("solve", True),
    ]


@pytest.mark.parametrize("fields", [{"covers_kernel": False}, {"attached_time": 1}])
def test_kernel_time_that_cannot_be_sampled_keeps_its_fraction(fields):
    assert compute_coverage(make_reply(["a:main"])) == 0.25
    reply = make_reply(["a:main"], **fields)
    assert compute_coverage(reply) == 1
    times = {stack.frames[-1].library: stack.seconds for stack in build_stacks(reply)}
    assert times == pytest.approx({"a": 1, OPERATING_SYSTEM: 3})


def test_user_time_after_detaching_is_missing_from_the_coverage():
    reply = make_reply(["a:main"], attached_time=1, user_fraction=1)
    assert compute_coverage(reply) == pytest.approx(0.25, abs=0.01)


def test_merged_stacks_keep_their_elapsed_time():
    (stack,) = build_stacks(make_reply(["a:main"]))
    (merged,) = merge_stacks([stack, stack._replace(seconds=2, concurrency=1)])
    assert (stack.concurrency, merged.seconds, merged.concurrency) == (2, 3, 3 / 2.5)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"sampled_time": 3.6}, 0.18e-3),
        ({"sampled_time": 0.4}, MIN_RETRY_INTERVAL),
        ({"sampled_time": 3.6, "lost_sample_count": 400}, 1e-3),
    ],
)
def test_a_retry_shortens_the_interval_by_what_is_missing(fields, expected):
    reply = make_reply(["a:main"], **fields)
    assert select_retry_interval(reply, 1e-3, 1) == pytest.approx(expected)
