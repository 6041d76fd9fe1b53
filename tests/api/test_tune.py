"""Whole tunings. Times are simulated or are sleeps, so a busy machine cannot change the winner."""

import tomllib

import numpy as np
import pytest

from layerprof.api.tune import tune
from layerprof.api.tune.outputs import find_largest_deviation
from layerprof.base.errors import InputError
from layerprof.config.sweep import load_sweep
from layerprof.config.writing import format_toml
from layerprof.plan.notebook_kernels import KERNELS
from layerprof.plan.plan import make_plan
from layerprof.plan.search_space import SearchSpace
from layerprof.sweep import elimination

from ..fake_executor import FAKE_CONFIG

pytestmark = pytest.mark.usefixtures("in_tmp_path")

KERNEL = """
#include <omp.h>
#include <unistd.h>

#include "harness/workloads/add_workload.hpp"

namespace layerprof {
struct naps_t : workload_t {
  std::vector<double> out;
  explicit naps_t(const settings_t&) {}
  work_t work() override { return {.memory = 8}; }
  void set_up() override { out.assign(1, 0); }
  std::vector<buffer_t> buffers() override { return {{"out", use_t::write, out}}; }
  void baseline() { usleep(9000), out[0] = 1; }
  void racy() {
    if (omp_get_max_threads() == 1) usleep(9000);
#pragma omp parallel
    out[0] = 1;
  }
  void inexact() {
    usleep(params.positive("nap"));
    out[0] = params.positive("nap") > 100 ? 1 : 1 + 0x1p-52;
  }
  void tunable() {
    usleep(params.positive("nap"));
#ifdef __ASSOCIATIVE_MATH__
    out[0] = 2;
#else
    usleep(100), out[0] = 1;
#endif
  }
};
const bool added = add_workload<naps_t>(
    "naps", {},
    {{"baseline", &naps_t::baseline},
     {"racy", &naps_t::racy},
     {"inexact", &naps_t::inexact, {"nap"}},
     {"tunable", &naps_t::tunable, {"nap"}}});
}
"""
FIXED_FLAGS = "-O0 -march=native -mprefer-vector-width=128 -fno-unroll-loops"
FIXED_OPENMP_KEYS = {"wait_policy": "passive", "bind": "none"}


def tune_fake(params, **keys):
    return tune(FAKE_CONFIG | FIXED_OPENMP_KEYS | {"params": params}, progress=False, **keys)


def read_config(path):
    return tomllib.loads(path.read_text())


@pytest.mark.slow
def test_the_fastest_correct_setting_wins_and_one_without_effect_is_dropped(fake_machine):
    def get_tile(executor):
        return dict(executor.point.params)["tile"]

    fake_machine.time_call = lambda executor: 1e-3 / get_tile(executor)
    fake_machine.is_correct = lambda executor: get_tile(executor) != 8
    tuning = tune_fake({"tile": [1, 2, 4, 8], "unroll": [1, 2]})
    (variant,) = tuning.variants
    assert (list(variant.changes), variant.no_gain) == (["params.tile = 4"], ["params.unroll"])
    assert (variant.gain.median, variant.after) == pytest.approx((4, 2.5e-4))
    assert variant.rejected["params.tile = 8"].startswith("wrong")
    assert read_config(variant.config)["params"] == {"tile": 4, "unroll": 1}


@pytest.mark.slow
@pytest.mark.parametrize(("only", "slow_status"), [((), "dropped"), (list("abc"), "confirmed")])
def test_a_far_slower_variant_is_dropped_unless_it_is_named(fake_machine, only, slow_status):
    fake_machine.time_call = lambda executor: 1e-3 if executor.point.impl == "a" else 5e-3
    fake_machine.is_correct = lambda executor: executor.point.impl != "c"
    tuning = tune_fake({"tile": [1, 2]}, impl=list("abc"), only=only)
    assert [variant.status for variant in tuning.variants] == ["confirmed", slow_status, "failed"]
    assert ([read_config(path)["impl"] for path in tuning.configs], tuning.exit_status) == (
        ["a"],
        1,
    )


@pytest.mark.slow
def test_a_parameter_of_the_problem_is_tuned_only_if_vary_names_it(fake_machine):
    fake_machine.time_call = lambda executor: 1e-3 * dict(executor.point.problem.settings)["size"]
    separate = tune_fake({"size": [3, 1]})
    assert [read_config(path)["params"] for path in separate.configs] == [{"size": 3}, {"size": 1}]
    assert "no change gains beyond the noise" in str(separate)
    assert "--vary" in str(separate)
    (varied,) = tune_fake({"size": [3, 1]}, vary="size").variants
    assert list(varied.changes) == ["params.size = 1"]


@pytest.mark.slow
def test_a_program_is_tuned_without_a_result_check(monkeypatch):
    monkeypatch.setattr(elimination, "WINDOW_SECONDS", 0.001)
    keys = {"commands": {"nap": "sleep {s}"}, "params": {"s": [0.03, 0.001]}, "threads": 1}
    (variant,) = tune(keys, vary="s", progress=False).variants
    assert list(variant.changes) == ["params.s = 0.001"]
    assert "No result was checked" in variant.notes[0]
    assert read_config(variant.config)["commands"] == {"nap": ["sleep", "{s}"]}


@pytest.mark.slow
def test_a_wrong_candidate_and_a_racing_variant_never_win(tmp_path, monkeypatch):
    monkeypatch.setattr(elimination, "WINDOW_SECONDS", 0.001)
    (tmp_path / "naps.cpp").write_text(KERNEL)
    (tmp_path / "naps-tuned.toml").write_text("existing")
    keys = {"kernels": ["naps.cpp"], "threads": [1, 2], "compiler": "g++", **FIXED_OPENMP_KEYS}
    keys |= {"flags": FIXED_FLAGS, "impl": ["baseline", "racy", "tunable"]}
    keys |= {"params": {"nap": [30_000, 1000]}, "metrics": {"naps": "ET / nap"}}
    (tmp_path / "naps.toml").write_text(format_toml(keys))

    tuning = tune("naps.toml", progress=False)
    baseline, racy, tunable = tuning.variants
    assert (baseline.status, racy.status, tuning.exit_status) == ("dropped", "failed", 1)
    assert "race" in racy.notes[0]
    assert list(tunable.changes) == ["params.nap = 1000"]
    assert tunable.gain.low > 2
    assert tunable.rejected["reassociation"].startswith("wrong")
    assert "params.nap = 1000" in str(tuning)

    assert (tmp_path / "naps-tuned.toml").read_text() == "existing"
    assert [path.name for path in tuning.configs] == ["naps-tuned-2.toml"]
    (point,) = make_plan(*load_sweep(tuning.configs[0], counters="time", races=False)).points
    assert (point.impl, point.params, point.flags) == ("tunable", (("nap", 1000),), keys["flags"])


@pytest.mark.slow
@pytest.mark.parametrize(("max_deviation", "nap"), [(0, 9000), (1e-12, 100)])
def test_a_change_that_moves_the_result_needs_max_deviation(
    tmp_path, monkeypatch, max_deviation, nap
):
    monkeypatch.setattr(elimination, "WINDOW_SECONDS", 0.001)
    (tmp_path / "naps.cpp").write_text(KERNEL)
    keys = {"kernels": ["naps.cpp"], "threads": 1, "compiler": "g++", **FIXED_OPENMP_KEYS}
    keys |= {"flags": f"{FIXED_FLAGS} -fno-associative-math", "params": {"nap": [9000, 100]}}
    tuning = tune(keys, only="inexact", max_deviation=max_deviation, progress=False)
    (variant,) = tuning.variants
    assert read_config(variant.config)["params"] == {"nap": nap}
    deviation = variant.deviation if max_deviation else variant.inexact["params.nap = 100"]
    assert deviation == (2**-52, "out[0]", "1.0", "1.0000000000000002")
    assert "1.0000000000000002" in str(tuning)


@pytest.mark.parametrize(
    ("before", "after", "relative"),
    [
        ([4.0, np.nan, np.inf], [4.0, np.nan, np.inf], 0),
        ([-4.0, 0.0, np.inf], [-4.0, 1.0, np.inf], 0.25),
        ([4.0], [np.nan], np.inf),
        ([2**62], [2**62 + 1], 2**-62),
    ],
)
def test_a_deviation_is_relative_to_the_largest_finite_value(before, after, relative):
    outputs = ([("out", np.array(values))] for values in (before, after))
    assert find_largest_deviation(*outputs).relative == relative


def test_the_config_limits_the_choices_and_each_target_gets_its_own_keys():
    keys = {"model": "lenet", "layer": [0, 3], "function": "activate", "impl": "tuned"}
    space = SearchSpace(*load_sweep(keys, bind="spread", threads=1), KERNELS, ())
    first, second = space.initial_points
    choices = space.list_choices(first)
    assert (choices["bind"], len(choices["wait_policy"])) == (["spread"], 3)
    assert "compiler" not in choices
    settings = {name: values[-1] for name, values in choices.items()}
    for target, layer in ((first, 0), (second, 3)):
        (point,) = make_plan(*load_sweep(keys | space.build_config_keys(target, settings))).points
        assert point == space.build_point(target, settings, 0, races=False)
        assert point.problem.layer == layer


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"only": "tunde"}, "did you mean tuned"),
        ({"vary": "tile"}, "vary = 'tile' is not valid"),
        ({"max_deviation": -1}, "max_deviation = -1 is not valid"),
        ({"cluster": {"jobs": 2}}, "run tune on a node"),
        ({"batch": range(1, 20)}, "past tune's limit of 100"),
    ],
)
def test_bad_input_is_rejected(keys, message):
    with pytest.raises(InputError, match=message):
        tune("lab", **keys)


def test_python_calls_are_rejected():
    with pytest.raises(InputError, match="cannot hold callables"):
        tune(callables={"a": lambda: None})
