"""Makes libomp, the OpenMP runtime that Clang's code calls, the only runtime in a worker.

The worker links libgomp, and libomp exports every libgomp function that the worker uses. Preloading
libomp is not enough: libgomp would still initialize and pin the main thread, and libomp would then
detect only that one core. The dynamic loader therefore gets libomp under libgomp's file name.
"""

import functools
import os
import re
import shutil
import tempfile
from pathlib import Path

from layerprof.base.errors import InputError
from layerprof.base.files import replace_atomically
from layerprof.toolchain import cache, gcc
from layerprof.toolchain.drivers import Driver

LIBOMP_PATH = re.compile(r"/.*/libi?omp5?\.so[.\d]*")


@functools.cache
def find_runtime(driver: Driver) -> Path:
    """Return the libomp that `driver` links, which may differ from the system's."""
    with tempfile.TemporaryDirectory() as directory:
        options = ("-shared", "-fopenmp", "-Wl,--trace", "-o", Path(directory, "empty.so"))
        process = gcc.run_command([*driver.command, *options, "-x", "c", "-"])
    if not (match := LIBOMP_PATH.search(process.stdout)):
        raise InputError(f"{driver.command[0]} does not link LLVM's OpenMP runtime, libomp")
    return Path(match[0]).resolve()


def build_environment(runtime: Path) -> dict[str, str]:
    """Return the environment variables that make a process load `runtime` instead of libgomp."""
    directory = _install_as_libgomp(runtime)
    if re.search("[:;]", str(directory)):
        raise InputError(
            f"kernels compiled by Clang need a cache path without : or ;, but it is {directory}"
        )
    search_path = os.environ.get("LD_LIBRARY_PATH")
    return {"LD_LIBRARY_PATH": f"{directory}:{search_path}" if search_path else str(directory)}


def _install_as_libgomp(runtime: Path) -> Path:
    """Copy `runtime` into the cache as libgomp.so.1, and return the directory of the copy.

    With a symbolic link, Valgrind and the sampler would report different names for the runtime.
    """
    status = runtime.stat()
    digest = cache.compute_digest([], runtime, status.st_size, status.st_mtime_ns)
    directory = cache.get_directory() / f"openmp-{digest}"
    cache.touch_entry(directory)
    directory.mkdir(exist_ok=True)
    if not (copy := directory / "libgomp.so.1").exists():
        with replace_atomically(copy) as temporary_path:
            shutil.copyfile(runtime, temporary_path)
    return directory
