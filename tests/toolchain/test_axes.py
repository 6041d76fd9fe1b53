"""The sweep axes `params` and `flags`."""

import platform
from pathlib import Path

import pytest

import layerprof

from .kernel_sources import write_kernel

pytestmark = pytest.mark.slow
MODEL = {"input": [64], "layers": [{"type": "fc", "outputs": 16}]}


def test_two_params_give_a_heat_map_that_names_the_best():
    sleep = """
    const int distance =
        (layer.params.positive("rows") != 2) + (layer.params.text("order") != "down");
    if (distance > 0) usleep(2000 * distance);"""
    results = layerprof.run(
        kernels=write_kernel("k.cpp", sleep, ["rows", "order"], declarations="#include <unistd.h>"),
        model=MODEL,
        impl=["baseline", "mine"],
        params={"rows": [0, 1, 2], "order": ["up", "down"]},
        threads=1,
        counters="time",
        races=False,
        budget=0.01,
    )
    assert results.df["impl"].tolist() == ["baseline"] + 6 * ["mine"]
    failed = results.df[results.df["status"] != "ok"]
    assert failed["rows"].tolist() == [0, 0]
    assert failed["note"].str.contains("rows must be 1 or more").all()
    best = "rows = 2, order = down"
    assert best in results.graphs.named("settings_mine").title
    assert f"the best setting is {best}" in str(results)


def test_a_param_that_nothing_reads_is_rejected(plan):
    with pytest.raises(layerprof.InputError, match=r"params.tiel is read by none.*tile_b, tile_n"):
        plan(function="activate", impl="tiled", params={"tiel": 4})


def test_flags_reach_a_user_kernel(points):
    path = write_kernel("k.cpp", "#ifdef CORRUPT\nlayer.grads_out[0] += 1;\n#endif")
    rows = points(kernels=path, impl="mine", flags=["", "-DCORRUPT"])
    assert [(row["flags"], row["status"]) for row in rows] == [("", "ok"), ("-DCORRUPT", "wrong")]


def test_flags_reach_plain_builtin_variants_but_not_tuned_ones(points):
    plain, unoptimized, tuned = points(
        impl=["baseline", "tuned"], flags=["", "-O0"], isa="scalar", counters="simulated"
    )
    assert (unoptimized["flags"], tuned["flags"]) == ("-O0", "")
    assert unoptimized["TIC"] > 3 * plain["TIC"]


def test_fast_math_reaches_neither_the_reference_nor_the_check(points):
    Path("k.cpp").write_text("""
    #include "harness/workloads/add_workload.hpp"
    using namespace layerprof;
    struct cancel_t : workload_t {
      std::vector<double> in{1, 1e30};
      double out[1];
      explicit cancel_t(const settings_t&) {}
      work_t work() override { return {}; }
      void set_up() override {}
      std::vector<buffer_t> buffers() override {
        return {{"in", use_t::read, in}, {"out", use_t::write, out, 1}};
      }
      void sum() { out[0] = in[0] + in[1] - in[1]; }
      void nothing() {}
    };
    const bool added =
        add_workload<cancel_t>("cancel", {}, {{"sum", &cancel_t::sum}, {"no", &cancel_t::nothing}});
    """)
    # By default, an error of 1 beside terms of 1e30 is no more than rounding.
    exact = {"absolute": 0}
    summed, empty = points(
        kernels="k.cpp", model=None, impl=None, flags="-ffast-math", tolerance=exact
    )
    assert "out[0] is 1, expected 0" in summed["note"]
    assert empty["status"] == "wrong"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
def test_the_isa_column_follows_the_machine_code(plan):
    sweep_plan = plan(
        kernels=write_kernel("k.cpp"), impl="mine", flags="-mavx2", counters="time", races=False
    )
    assert [point.isa for point in sweep_plan.points] == ["avx2"]
