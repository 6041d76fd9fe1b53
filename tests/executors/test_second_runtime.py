"""Binding does not confine a process's second OpenMP runtime to one core."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("in_tmp_path"),
    pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs"),
]

# Logs how many CPUs the threads of a team may use together.
PLUGIN = r"""
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
void log_cpu_count(void) {
  static cpu_set_t team_cpus;
#pragma omp parallel
#pragma omp critical
  {
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    CPU_OR(&team_cpus, &team_cpus, &cpus);
  }
  FILE* log_file = fopen("cpus.log", "a");
  fprintf(log_file, "%d\n", CPU_COUNT(&team_cpus));
  fclose(log_file);
}
"""
LAUNCHER = """
#include <omp.h>
#include <unistd.h>
int main(int argc, char** argv) { return execv(argv[1], argv + 1) + omp_get_max_threads(); }
"""
CALL_PLUGIN = "ctypes.CDLL('./plugin.so').log_cpu_count()"


def build_plugin(compiler):
    Path("plugin.c").write_text(PLUGIN)
    command = [compiler, "-fopenmp", "-shared", "-fPIC", "plugin.c", "-o", "plugin.so"]
    if not shutil.which(compiler) or subprocess.run(command).returncode:
        pytest.skip(f"needs {compiler} with OpenMP")


def assert_two_cpus_are_used(points, **keys):
    (row,) = points(model=None, impl=None, threads=2, **keys)
    assert (row["status"], row["team_size"]) == ("ok", 2)
    assert min(map(int, Path("cpus.log").read_text().split())) >= 2


def test_a_python_call_of_clangs_code(points):
    build_plugin("clang")
    callables = {"call": lambda: ctypes.CDLL("./plugin.so").log_cpu_count() and None}
    assert_two_cpus_are_used(points, callables=callables)


def test_a_program_with_two_runtimes(points):
    build_plugin("clang")
    script = f"import ctypes; ctypes.CDLL('libgomp.so.1'); {CALL_PLUGIN}"
    assert_two_cpus_are_used(points, commands={"host": [sys.executable, "-S", "-c", script]})


def test_a_program_behind_a_launcher_that_links_a_runtime(points):
    build_plugin("gcc")
    Path("launcher.c").write_text(LAUNCHER)
    Path("main.c").write_text("void log_cpu_count(void); int main(void) { log_cpu_count(); }")
    subprocess.run(["gcc", "-fopenmp", "launcher.c", "-o", "launcher"], check=True)
    subprocess.run(["gcc", "main.c", "./plugin.so", "-o", "main"], check=True)
    assert_two_cpus_are_used(points, commands={"host": "./launcher ./main"})
