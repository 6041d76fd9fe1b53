import os
from pathlib import Path

import pytest

from layerprof.toolchain.cuda import find_nvcc

STUB_DIRECTORY = Path(__file__).with_name("stub")


@pytest.fixture
def nvcc():
    """The real nvcc. Skips the test if it is not installed."""
    return find_nvcc() or pytest.skip("nvcc is not on the PATH")


@pytest.fixture
def real_gpu(nvcc):
    """The first GPU. Skips the test if there is none."""
    if isinstance(nvcc.device, str):
        pytest.skip(f"NOT RUN ON A GPU: {nvcc.device}")
    return nvcc.device


@pytest.fixture
def stub_gpu(monkeypatch):
    """Replace CUDA's compiler and runtime with those in stub/, which run kernels on the host."""
    monkeypatch.setenv("PATH", str(STUB_DIRECTORY), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return find_nvcc().device


@pytest.fixture(params=["stub_gpu", "real_gpu"])
def gpu(request):
    return request.getfixturevalue(request.param)
