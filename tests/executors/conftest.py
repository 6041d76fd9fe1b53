import shutil
import subprocess
from pathlib import Path

import pytest

from layerprof.executors.program import ProgramExecutor

SOURCE = Path(__file__).parent / "phases.c"


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    def compile_program(*options, compiler="gcc"):
        program = tmp_path_factory.mktemp("program") / "phases"
        command = [compiler, "-O2", "-fopenmp", *options, SOURCE, "-o", program]
        if compiler != "gcc" and (not shutil.which(compiler) or subprocess.run(command).returncode):
            pytest.skip(f"needs {compiler} with OpenMP")
        subprocess.run(command, check=True)
        return str(program)

    return compile_program


@pytest.fixture(scope="session")
def phases(build):
    return build("-g")


@pytest.fixture
def short_sampling(monkeypatch):
    monkeypatch.setattr(ProgramExecutor, "min_sampling_seconds", 0.05)


@pytest.fixture
def sweep(measure, short_sampling):
    """Return a function that measures one command, and returns the tables of each point."""

    def measure_command(command, **keys):
        return measure(**{"model": None, "impl": None, "commands": {"program": command}} | keys)

    return measure_command
