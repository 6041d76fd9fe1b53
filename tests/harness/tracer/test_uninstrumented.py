"""Uninstrumented code affects only the calls that reach it."""

import platform
import subprocess
from pathlib import Path

import pytest

from layerprof.store.notes import Reason
from layerprof.toolchain import gcc

from .tracing import check_races, get_reasons, trace_points

pytestmark = pytest.mark.slow
TEST_DIRECTORY = Path(__file__).parent
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    directory = tmp_path_factory.mktemp("libraries")
    compile_command = [*gcc.find_compiler(), "-O2", "-fPIC", TEST_DIRECTORY / "library.cpp"]
    for command in (
        [*compile_command, "-shared", "-o", "libshared.so"],
        [*compile_command, "-DSTATIC", "-c", "-o", "static.o"],
        ["ar", "rc", "libstatic.a", "static.o"],
    ):
        subprocess.run(command, cwd=directory, check=True)
    flags = f"-L{directory} -lshared -lstatic"
    return {"kernels": TEST_DIRECTORY / "uninstrumented.cpp", "flags": flags, "threads": 2}


@pytest.fixture(scope="module")
def results(config):
    return {result.point.impl: result for result in check_races(**config, counters="simulated")}


@pytest.mark.parametrize(
    "impl", ["plain", "harmless", pytest.param("assembly_in_registers", marks=x86_only)]
)
def test_other_variants_in_the_file_keep_their_race_check_and_misses(results, impl):
    assert (results[impl].row.race_check, results[impl].notes) == ("passed", [])
    assert results[impl].threads[0].simulated_accesses > 0


@pytest.mark.parametrize(
    ("impl", "expected_cause"),
    [
        ("shared", "shared_store in libshared.so"),
        ("shared_by_pointer", "shared_store in libshared.so"),
        ("archive", "static_store in a static library"),
        ("archive_by_pointer", "static_store in a static library"),
        ("libc_by_pointer", "strcpy"),
        ("sort", "qsort"),
        ("list", "std::__detail::_List_node_base::_M_hook"),
        ("virtual_call", "unsynchronized_pool_resource::do_allocate"),
        ("pool", "threads that are not OpenMP's"),
        pytest.param("streaming", "streaming", marks=x86_only),
        pytest.param("assembly", "inline assembly", marks=x86_only),
        pytest.param("masked", "masked", marks=x86_only),
        pytest.param("gather", "gather", marks=x86_only),
        pytest.param("half_store", "intrinsics", marks=x86_only),
        pytest.param("folded_load", "intrinsics", marks=x86_only),
    ],
)
def test_a_call_that_reaches_it_has_no_race_check_and_no_misses(results, impl, expected_cause):
    result = results[impl]
    assert (result.status, result.row.race_check) == ("ok", "did not apply")
    assert not result.threads
    assert expected_cause in result.notes[0].cause


@pytest.mark.parametrize(
    "impl",
    ["racy_strlen", "racy_frexp", "racy_short_copy", "racy_short_fill", "racy_before_library"],
)
def test_a_race_in_the_instrumented_part_fails_the_check(results, impl):
    assert results[impl].row.race_check == "failed"


def test_a_trace_gives_no_partial_counts(config):
    (result,) = trace_points(**config, impl="shared")
    assert (result.status, result.trace_rows) == ("skipped", [])
    assert get_reasons(result) == [Reason.UNSEEN_ACCESSES]
    assert "libshared.so" in result.notes[0].cause
