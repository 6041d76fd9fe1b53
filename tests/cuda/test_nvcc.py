"""Tests that need the real nvcc, but no GPU."""

import shutil
from pathlib import Path

import pytest

from layerprof import InputError
from layerprof.api.doctor import diagnose_machine
from layerprof.config.sweep import load_sweep
from layerprof.plan.plan import make_plan
from layerprof.store.notes import Reason

from ..point_tables import get_reasons
from .test_examples import CONFIGS, TIME_ONLY
from .test_points import SCALE

pytestmark = pytest.mark.slow
TEST_DIRECTORY = Path(__file__).parent
HEADER = '#include "harness/workloads/cuda.hpp"\nusing namespace layerprof;\n'


@pytest.fixture(autouse=True)
def _hide_devices(nvcc, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.mark.parametrize("example", CONFIGS)
def test_the_examples_compile_without_a_warning_and_load(example, capfd):
    plan = make_plan(*load_sweep(CONFIGS[example], **TIME_ONLY))
    assert {point.impl for point in plan.points} == set(plan.config.impl)
    assert all(point.builds for point in plan.points if point.isa == "cuda")
    assert not capfd.readouterr().err


def test_without_a_device_its_points_are_skipped_and_the_rest_run(measure):
    cpu_tables, gpu_tables = measure(**SCALE | TIME_ONLY | {"impl": ["baseline", "gpu"]})
    (on_cpu,), (on_gpu,) = cpu_tables["results"], gpu_tables["results"]
    assert (on_cpu["status"], on_gpu["status"]) == ("ok", "skipped")
    assert get_reasons(gpu_tables) == [Reason.NO_DEVICE]
    assert on_gpu["note"] in diagnose_machine()


def test_helpers_flags_edited_headers_and_hopper_instructions_build(plan, tmp_path):
    (directory := tmp_path / "a (1); #b").mkdir()
    shutil.copy(TEST_DIRECTORY / "scale.cpp", directory)
    (directory / "help.c").write_text('const char* prefix(void) { return "gpu_"; }')
    (directory / "variant.cu").write_text(
        f'{HEADER}#include "my name.hpp"\nextern "C" const char* prefix();\n'
        "const std::string name = prefix() + std::to_string(FIRST + SECOND + THIRD);\n"
        '__global__ void use_hopper() { asm volatile("wgmma.fence.sync.aligned;"); }\n'
        'bool added = add_cuda_variant("scale", name.c_str(), [](device_t&) {});'
    )
    keys = {"model": None, "impl": "all", "flags": "-DFIRST=10"} | TIME_ONLY
    keys["nvcc_flags"] = "-DTHIRD=100 -O2 -Xptxas -O2,-dlcm=cg"
    keys["kernels"] = [directory / name for name in ("variant.cu", "scale.cpp", "help.c")]
    for second in (1, 2):
        (directory / "my name.hpp").write_text(f"#define SECOND {second}\n")
        assert [point.impl for point in plan(**keys).points] == ["baseline", f"gpu_11{second}"]


def test_the_manuals_variant_compiles(plan, tmp_path):
    page = (TEST_DIRECTORY.parents[1] / "docs" / "cuda.md").read_text("utf-8")
    (tmp_path / "manual.cu").write_text(page.split("```cpp")[1].partition("```")[0])
    keys = SCALE | TIME_ONLY | {"kernels": [TEST_DIRECTORY / "scale.cpp", tmp_path / "manual.cu"]}
    assert len(plan(**keys, params={"block": [32, 64]}).points) == 2


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("typo.cu", "__global__ void f() { oops; }", r'typo.cu\(1\): error: identifier "oops"'),
        ("$(touch x).cu", "", r"nvcc cannot take .* which contains '\$'"),
        (
            "plain.cu",
            '#include "layers/fc/fc_layer.hpp"\nusing namespace layerprof;\n'
            'bool added = add_variant<fc_layer_t>(function_t::activate, "mine", [](auto&) {});',
            "add_cuda_variant",
        ),
    ],
    ids=["typo", "shell", "add_variant"],
)
def test_an_invalid_file_is_rejected(name, text, message, plan, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        plan(kernels=[tmp_path / name], **TIME_ONLY)
