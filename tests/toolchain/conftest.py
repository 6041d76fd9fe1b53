from pathlib import Path

import pytest

from layerprof.toolchain.compiler import BuildSpec, build_libraries


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(in_tmp_path):
    """These tests write their source files to relative paths."""


@pytest.fixture
def build_library():
    """A function that builds a source file and its helpers, and returns the library's path."""

    def build_files(source, *helpers, flags=""):
        helper_paths = tuple(Path(helper).absolute() for helper in helpers)
        spec = BuildSpec(Path(source).absolute(), flags, helpers=helper_paths)
        (build,) = build_libraries([spec], traced=False, base_directory=Path.cwd())
        return build.library

    return build_files
