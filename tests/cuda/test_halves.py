"""Buffers of half-precision numbers are compared by value, on the CPU and on a GPU."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
HOST_FILE = Path(__file__).with_name("halves.cpp")


def test_rounding_passes_and_a_larger_error_fails(points):
    rows = points(model=None, kernels=HOST_FILE, impl=["one_unit_off", "wrong_ieee", "wrong_brain"])
    assert [row["status"] for row in rows] == ["ok", "wrong", "wrong"]
    assert "expected -0.900390625" in rows[1]["note"]
    assert "expected 2.09375" in rows[2]["note"]


def test_each_format_accepts_only_its_own_cuda_type(real_gpu, points):
    kernels = [HOST_FILE, HOST_FILE.with_suffix(".cu")]
    matching, swapped = points(model=None, kernels=kernels, impl=["gpu", "gpu_swapped"])
    assert (matching["status"], matching["result_check"]) == ("ok", "passed")
    assert swapped["status"] == "crashed"
    assert "the element type of buffer 'ieee'" in swapped["note"]
