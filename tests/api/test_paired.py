"""Two configs that are measured together. No assertion depends on how long a call takes."""

import json
import queue
import random
import sys
import threading

import pytest

import layerprof
from layerprof.base.errors import InputError
from layerprof.base.locks import lock_cpus

from ..fake_executor import FAKE_CONFIG
from ..synthetic_results import make_point, write_run

KERNEL = """
#include <cstdlib>
#include <vector>
#include "harness/workloads/add_workload.hpp"
namespace layerprof {
namespace {
struct one_t : workload_t {
  explicit one_t(const settings_t&) {}
  work_t work() override { return {}; }
  void set_up() override {}
  std::vector<buffer_t> buffers() override { return {{"value", use_t::write, value}}; }
  void right() { value[0] = 1; }
  void edited() { value[0] = VALUE; }
  void crashes_later() {
    if (++calls > 20 && VALUE != 1) std::abort();
    right();
  }
  std::vector<int> value{0};
  static inline int calls = 0;
};
const bool added = add_workload<one_t>("one", {}, {{"right", &one_t::right},
    {"edited", &one_t::edited}, {"crashes_later", &one_t::crashes_later}});
}
}
"""
SMALL = {"model": {"input": [8], "layers": [{"type": "fc", "outputs": 8}]}, "threads": 1}


@pytest.fixture(scope="module")
def checkouts(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkouts")
    for name, value in (("before", "1"), ("after", "2")):
        (root / name).mkdir()
        (root / name / "one.cpp").write_text(KERNEL.replace("VALUE", value))

    def write_config(name, impl):
        path = root / name / "one.toml"
        path.write_text(f'kernels = ["one.cpp"]\nimpl = {impl!r}\nthreads = 1\nraces = false\n')
        return path

    return write_config


def load_sides(output_directory, name):
    return [
        layerprof.load(output_directory / "comparisons" / name / side) for side in ("old", "new")
    ]


def compare_fakes(output_directory, old_impls=("a",), new_impls=("a",), **options):
    """Compare two fake configs, which the fake machine tells apart by their names."""
    old = FAKE_CONFIG | {"name": "old", "impl": list(old_impls)}
    new = FAKE_CONFIG | {"name": "new", "impl": list(new_impls)}
    return layerprof.compare(old, new, out=output_directory, progress=False, **options)


def is_new(executor):
    return executor.plan.config.name == "new"


def test_matching_points_are_adjacent_and_alternate_their_order(fake_machine, tmp_path):
    other_run = write_run(tmp_path / "results" / "new", [make_point("nn", 2, 1.0)])
    other_files = {path: path.read_bytes() for path in other_run.iterdir()}
    comparison = compare_fakes(tmp_path, "ab", "ab")

    old, new = load_sides(tmp_path, "new")
    visits = sorted(
        (row.at, side, row.point, row.round)
        for side, run in enumerate((old, new))
        for row in run.samples.itertuples()
    )
    assert len(visits) >= 32
    for first, second in zip(visits[::2], visits[1::2], strict=True):
        assert first[2:] == second[2:]
        assert (first[1], second[1]) == ((1, 0) if first[3] % 2 else (0, 1))
    assert (comparison.paired, comparison.threshold, len(comparison.changes)) == (True, 0.02, 2)
    assert all(run.run["finished"] and run.df["ET"].notna().all() for run in (old, new))
    assert layerprof.compare(old, new).to_dict() == comparison.to_dict()
    assert {path: path.read_bytes() for path in other_run.iterdir()} == other_files


@pytest.mark.parametrize(("ratio", "verdict"), [(1.05, "slower"), (0.95, "faster"), (1, "same")])
def test_a_small_change_is_detected_despite_large_drift(fake_machine, tmp_path, ratio, verdict):
    rng = random.Random(0)

    def time_call(executor):
        drift = 1 + fake_machine.count_rounds(executor) % 5
        return 1e-3 * drift * rng.lognormvariate(0, 0.01) * (ratio if is_new(executor) else 1)

    fake_machine.time_call = time_call
    (change,) = compare_fakes(tmp_path).changes
    assert (change.verdict, change.ratio) == (verdict, pytest.approx(ratio, rel=0.01))


def test_an_unclear_pair_stops_at_the_budget(fake_machine, tmp_path):
    def time_call(executor):
        return (0.5e-3, 2e-3)[fake_machine.count_rounds(executor) % 2] if is_new(executor) else 1e-3

    fake_machine.time_call = time_call
    assert compare_fakes(tmp_path, budget=3).exit_status == 3
    assert fake_machine.clock_seconds == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(
    ("old_impls", "new_impls", "wrong_side", "exit_status", "text"),
    [
        ("ab", "a", None, 3, "b:1: missing"),
        ("a", "ab", "new", 1, "1 failed"),
        ("ab", "ab", "old", 0, "1 fixed"),
    ],
)
def test_exit_statuses(fake_machine, tmp_path, old_impls, new_impls, wrong_side, exit_status, text):
    fake_machine.is_correct = lambda e: (e.plan.config.name, e.point.impl) != (wrong_side, "b")
    comparison = compare_fakes(tmp_path, old_impls, new_impls)
    assert comparison.exit_status == exit_status
    assert text in comparison.conclusion


@pytest.mark.slow
def test_each_side_runs_its_own_code_and_a_failure_is_a_regression(checkouts, cli, tmp_path):
    configs = [
        checkouts(name, ["right", "edited", "crashes_later"]) for name in ("before", "after")
    ]
    process = cli("compare", *configs, "--json", "--budget", "0.01", "--threshold", "10000%")
    assert process.returncode == 1, process.stderr
    verdicts = [change["verdict"] for change in json.loads(process.stdout)["changes"]]
    assert verdicts == ["same", "failed", "failed"]
    old, new = load_sides(tmp_path, "one")
    assert list(old.df["status"]) == ["ok"] * 3
    assert list(new.df["status"]) == ["ok", "wrong", "crashed"]
    for command in ("explain", "report"):
        assert cli(command, new.directory).returncode == 0


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        (None, {}, "name two configs or two runs"),
        ("results", {}, "name two configs or two runs"),
        ("absent.toml", {}, "does not exist"),
        (SMALL | {"batch": 8}, {}, "no point in common"),
        (SMALL | {"cluster": {}}, {}, "cluster"),
        (SMALL | {"impl": "absent"}, {}, "impl"),
        (SMALL | {"kernels": "absent.cpp"}, {}, "absent.cpp cannot be read"),
        (SMALL, {"budget": 0}, "budget"),
        (SMALL, {"threshold": "much"}, "threshold"),
    ],
)
def test_bad_input_is_rejected_without_waiting_for_the_cpu_lock(tmp_path, new, options, message):
    with lock_cpus(), pytest.raises(InputError, match=message):
        layerprof.compare(SMALL, new, out=tmp_path, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "trace", "compare"])
def test_compiling_waits_for_the_cpu_lock(tmp_path, monkeypatch, command):
    """The kernel does not compile, so the error shows when compiling was attempted."""
    (tmp_path / "bad.cpp").write_text("not C++")
    configs = [{"kernels": tmp_path / "bad.cpp"}] * (2 if command == "compare" else 1)
    events = queue.Queue()

    def run_command():
        try:
            getattr(layerprof, command)(*configs, out=tmp_path)
        except InputError as error:
            events.put(str(error))

    monkeypatch.setattr(sys, "stderr", type("Stream", (), {"write": staticmethod(events.put)}))
    with lock_cpus():
        threading.Thread(target=run_command).start()
        assert "using this machine" in events.get(timeout=120)
    assert "bad.cpp" in next(filter(str.strip, iter(lambda: events.get(timeout=120), None)))
