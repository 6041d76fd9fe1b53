"""The options that nvcc gets, and the peaks that a point gets. These need no CUDA."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerprof import InputError
from layerprof.config.sweep import load_sweep
from layerprof.store.notes import Reason
from layerprof.store.rows import ResultRow
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sources.device import record_peaks
from layerprof.toolchain.cuda import DevicePeaks, select_arch_option
from layerprof.toolchain.nvcc_flags import VALUE_OPTIONS, parse_nvcc_flags

BASE = Path("/base")
PEAKS = DevicePeaks(f32_flops=20, f64_flops=10, bandwidths={10: 9, 20: 5, 40: 6, 80: 3})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("--use_fast_math -lineinfo -D N=4", ("-use_fast_math", "-lineinfo", "-DN=4")),
        ("--maxrregcount 32 --fmad=false", ("-maxrregcount=32", "-fmad=false")),
        ("-gencode arch=compute_90a,code=sm_90a", ("-gencode=arch=compute_90a,code=sm_90a",)),
        ("--ptxas-options=-v,-dlcm=cg -Iinclude", ("-Xptxas=-v,-dlcm=cg", "-I/base/include")),
        ("-Xcompiler -Wall,-fopenmp", ("-Xcompiler=-Wall,-fopenmp",)),
    ],
)
def test_each_spelling_is_normalized(text, expected):
    assert parse_nvcc_flags(text, BASE).compile_options == expected


@pytest.mark.parametrize(
    "text",
    [
        "-ccbin=g++",
        "-run",
        "-o x",
        "x.cu",
        "fmad=true",
        "-arch",
        "-Xptxas -o=x",
        "-G=1",
        "'",
        "-D",
        "-Xcompiler=-fplugin=x",
        "-Xcompiler=-Wall,-B.",
    ],
)
def test_an_option_that_does_more_than_generate_code_is_rejected(text):
    with pytest.raises(InputError, match="nvcc_flags = "):
        parse_nvcc_flags(text, BASE)


@given(st.sampled_from(sorted(VALUE_OPTIONS)), st.sampled_from('$`;&|<>()*\\" '), st.data())
def test_no_value_reaches_the_shell_with_a_metacharacter(name, character, data):
    value = data.draw(st.sampled_from(["sm_90", "32", "true", "-v", "-Wall", "c++20"]))
    with pytest.raises(InputError):
        parse_nvcc_flags(f"'-{name}={value}{character}'", BASE)


def test_nvcc_flags_without_a_cuda_file_are_rejected():
    with pytest.raises(InputError, match="nvcc_flags applies only to"):
        load_sweep(model="mininet", nvcc_flags="-G")


@pytest.mark.parametrize(
    ("compute_capability", "expected"),
    [
        (70, None),
        (86, "-arch=sm_86"),
        (90, "-gencode=arch=compute_90a,code=sm_90a"),
        (120, "-arch=sm_90"),
    ],
)
def test_the_target_is_the_newest_that_the_gpu_runs(compute_capability, expected):
    assert select_arch_option(compute_capability, [75, 90, 86]) == expected


@pytest.mark.parametrize(("size", "expected"), [(1, 9), (19, 9), (20, 6), (79, 6), (1000, 3)])
def test_the_bandwidth_roof_follows_the_data_size(size, expected):
    assert PEAKS.get_bandwidth(size) == expected


def test_a_point_above_a_roof_loses_only_that_roof():
    row = ResultRow(flops=10.1, bytes=3, device_time=1, device_memory=100)
    record_peaks(result := PointResult(None, row=row), PEAKS)
    assert (row.peak_flops, row.peak_bandwidth) == (None, 3)
    assert [(n.reason, n.columns) for n in result.notes] == [
        (Reason.ABOVE_THE_ROOF, ("peak_flops",))
    ]
