"""The sweep axis `compiler`, and kernels that Clang compiles."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from layerprof import InputError
from layerprof.base.machine import detect_machine
from layerprof.store.notes import Reason
from layerprof.store.profile import OPENMP_RUNTIME
from layerprof.sweep.metadata import describe_run

from ..point_tables import find_note
from .test_helpers import HELPERS_DIRECTORY, WORKLOAD_CONFIG

FILES = [HELPERS_DIRECTORY / name for name in ("scale.cpp", "loops.c", "more.cpp")]
# Without vectors or unrolling, each element takes the same few instructions.
FLAGS = "-O1 -fno-unroll-loops"
# This replaces more.cpp. It aborts unless the team's size, binding and runtime match the config.
TEAM_CHECK_SOURCE = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <omp.h>
#include <sched.h>
#include <stdlib.h>

void step(const double* in, double* out, int count) {
  cpu_set_t cpus[2], both;
#pragma omp parallel
  {
    if (omp_get_num_threads() != 2) abort();
    sched_getaffinity(0, sizeof both, &cpus[omp_get_thread_num()]);
  }
  CPU_AND(&both, &cpus[0], &cpus[1]);
  if (omp_get_num_places() > 1 && CPU_COUNT(&both) != 0) abort();
  if (omp_get_proc_bind() == omp_proc_bind_close && omp_get_num_places() != CORES) abort();
  if (!dlsym(dlopen("libgomp.so.1", RTLD_NOLOAD | RTLD_LAZY), "__kmpc_fork_call")) abort();
  for (int k = 0; k < count; ++k) out[k] = 2 * in[k];
}
"""


@pytest.fixture(scope="module")
def clang():
    command = ["clang++", "-fopenmp", "-fsyntax-only", "-include", "omp.h", "-xc++", os.devnull]
    if not shutil.which("clang++") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("Clang or libomp is not installed")
    return "clang++"


@pytest.mark.slow
def test_compilers_multiply_the_variants_that_they_compile(clang, plan):
    keys = {"impl": ["baseline", "tuned"], "counters": "time", "races": False}
    sweep_plan = plan(compiler=["g++", clang], **keys)
    points = sweep_plan.points
    assert "clang version" in describe_run(sweep_plan)["compilers"][clang]
    assert [(p.impl, p.get_columns()["compiler"]) for p in points] == [
        ("baseline", "g++"),
        ("baseline", clang),
        ("tuned", ""),
    ]
    assert len({point.get_series_key() for point in points}) == 3
    by_clang = [b"clang version" in p.builds[0].library.read_bytes() for p in points[:2]]
    assert by_clang == [False, True]


@pytest.mark.slow
@pytest.mark.usefixtures("with_translator")
def test_clangs_code_is_counted_by_thread_and_is_not_traced(clang, measure):
    keys = WORKLOAD_CONFIG | {"kernels": FILES, "impl": "c", "compiler": clang, "flags": FLAGS}
    (tables,) = measure(**keys)
    (row,) = tables["results"]
    assert (row["status"], row["team_size"], row["race_check"]) == ("ok", 2, "did not apply")
    assert row["misses"] > 0
    reason, text = find_note(tables, "race_check")
    assert (reason, "Clang" in text) == (Reason.NOT_FOLLOWED, True)
    first, second = (thread["IC"] for thread in tables["threads"])
    assert 4 * 10_000 < first < 8 * 10_000
    # Thread 0 also starts the region, and the translator counts that code in the runtime too.
    runtime_count = sum(
        line["translated_IC"] or 0 for line in tables["lines"] if line["file"] == OPENMP_RUNTIME
    )
    assert 0 < first - second < min(runtime_count, 0.05 * first)
    for thread in tables["threads"]:
        assert (thread["regions"], thread["work_time"] > 0) == (1, True)


@pytest.mark.slow
def test_clangs_team_has_one_runtime_and_a_core_for_each_thread(clang, points):
    Path("team.c").write_text(TEAM_CHECK_SOURCE.replace("CORES", str(detect_machine().cores)))
    keys = {"kernels": [*FILES[:2], "team.c"], "model": None, "flags": FLAGS}
    (row,) = points(compiler=clang, impl="cpp", threads=2, **keys)
    assert (row["status"], row["team_size"]) == ("ok", 2)


@pytest.mark.slow
def test_a_team_that_clangs_code_chooses_is_recorded(clang, points):
    Path("fixed_team.c").write_text(
        "void step(const double* in, double* out, int count) {\n"
        "#pragma omp parallel for num_threads(3)\n"
        "for (int k = 0; k < count; ++k) out[k] = 2 * in[k];\n}\n"
    )
    keys = {"kernels": [*FILES[:2], "fixed_team.c"], "model": None, "flags": FLAGS}
    (row,) = points(compiler=clang, impl="cpp", threads=1, **keys)
    assert (row["status"], row["team_size"]) == ("ok", 3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gcc", r"name a C\+\+ compiler"),
        ("g++ -O2", "options go in `flags`"),
        ("absent++", "was not found"),
        ("./other++", "neither GCC nor Clang"),
    ],
)
def test_an_invalid_compiler_is_rejected(name, message, plan):
    Path("other++").symlink_to(shutil.which("true"))
    with pytest.raises(InputError, match=message):
        plan(compiler=name)
