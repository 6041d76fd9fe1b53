"""References, set-up and counts are shared between points, rounds and runs."""

import logging
import re

import pytest

from layerprof.executors.launch import OBSERVED
from layerprof.executors.pool import WorkerPool
from layerprof.executors.registry import create_executor
from layerprof.sweep.sources.stored_replies import StoredReply
from layerprof.worker.replies import SampleRequest

# It has 18 MB of weights, and its reference takes several milliseconds.
LARGE_LAYER = {"model": {"input": [1500], "layers": [{"type": "fc", "outputs": 1500}]}, "batch": 32}


def list_requests(caplog, operation):
    """Return the process ID of the worker of each logged request."""
    return re.findall(rf"worker (\d+): request '{operation}'", caplog.text)


@pytest.mark.slow
def test_points_share_a_reference_that_can_only_let_them_pass(plan):
    sweep_plan = plan(**LARGE_LAYER, impl=["baseline", "nn", "b"])
    with WorkerPool(sweep_plan) as pool:
        first, second, third = (create_executor(pool, point) for point in sweep_plan.points)
        assert not first.check().failure
        (path,) = pool.reference_directory.glob("*[0-9]")
        inode = path.stat().st_ino

        # The file is named after the inputs, so it is found again only if moving preserves them.
        for placement in (1, 2):
            request = SampleRequest(0, placement=placement)
            first.send_request(OBSERVED, "sample", request.to_arguments())
        assert not second.check().failure
        assert [file.stat().st_ino for file in pool.reference_directory.glob("*[0-9]")] == [inode]

        path.write_bytes(bytes(path.stat().st_size))
        assert not third.check().failure


@pytest.mark.slow
def test_a_large_built_in_problem_is_set_up_for_every_third_round(points, caplog):
    with caplog.at_level(logging.DEBUG, "layerprof"):
        points(**LARGE_LAYER | {"batch": 1})
    assert len(set(list_requests(caplog, "sample"))) == 2  # for six rounds


@pytest.mark.slow
@pytest.mark.usefixtures("with_translator")
def test_unchanged_built_in_variants_are_counted_once(points, caplog, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def count_point(**keys):
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "layerprof"):
            (row,) = points(counters="simulated", **keys)
        return row["TIC"], row["Tmisses"], len(list_requests(caplog, "translate"))

    instructions, misses, request_count = count_point()
    assert request_count == 1
    assert count_point(threads=2) == (instructions, misses, 0)
    _, small_cache_misses, _ = count_point(cache={"l1": {"size": "1 KiB", "ways": 2, "line": 64}})
    assert small_cache_misses > misses


def test_a_stored_reply_depends_on_its_key_and_on_the_libraries(plan, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    sweep_plan = plan()
    StoredReply(sweep_plan, "key").store({"rate": 1})
    assert StoredReply(sweep_plan, "key").load() == {"rate": 1}
    assert StoredReply(sweep_plan, "other key").load() is None
    with monkeypatch.context() as patch:
        patch.setenv("GLIBC_TUNABLES", "glibc.cpu.x86_rep_stosb_threshold=1")
        assert StoredReply(sweep_plan, "key").load() is None
    (path,) = tmp_path.glob("layerprof/*.json")
    path.write_text("{")
    assert StoredReply(sweep_plan, "key").load() is None
