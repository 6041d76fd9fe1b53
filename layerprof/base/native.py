"""Locates the package's compiled code, headers and built-in configs."""

import functools
import tomllib
from importlib.metadata import distribution
from pathlib import Path


@functools.cache
def get_directory() -> Path:
    """Return the installed `_native` directory."""
    # It is not relative to __file__, which may be in a checkout that has no compiled code.
    return Path(str(distribution("layerprof").locate_file("layerprof/_native")))


@functools.cache
def read_build_info() -> dict[str, str]:
    """Return how the built-in kernels were compiled. harness/build.toml.in lists the keys."""
    return tomllib.loads((get_directory() / "build.toml").read_text(encoding="utf-8"))


def get_sampler_path() -> Path:
    """Return the executable that samples call stacks and maps addresses to source lines."""
    return get_directory() / "layerprof-sampler"


def locate_builtin_source(build_path: str) -> Path:
    """Return the installed path of a built-in layer's source file, given its path at build time."""
    _, separator, relative_path = build_path.rpartition("layers/")
    return get_directory() / "include" / "layers" / relative_path if separator else Path(build_path)
