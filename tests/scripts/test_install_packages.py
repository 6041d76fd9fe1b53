"""scripts/install-packages, the first step of `make run`, with stubs for the system's commands."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "install-packages"
SUPPORTED_VERSIONS = {"python3": "3.11.2", "g++": "16.2.0", "cmake": "4.4.4", "libhwy-dev": "1.0.3"}
OLD_VERSIONS = {"python3": "3.10.12", "g++": "15.2.0", "cmake": "3.31.6", "libhwy-dev": "0.16.0"}


@pytest.fixture
def run_installer(tmp_path):
    """A function that runs the script, and returns its process and whether apt-get installed."""

    def run_script(versions, installed):
        python = versions["python3"]
        candidates = "".join(
            f'{name}) echo "  Candidate: 4:{v}-1";; ' for name, v in versions.items()
        )
        stubs = {
            "apt-get": f'echo "$@" >> {tmp_path}/apt.log',
            "apt-cache": f"case $2 in {candidates} esac",
            "dpkg-query": "exit 1",
            "sudo": '"$@"',
        }
        if installed:
            stubs |= {
                "apt-cache": "",
                "python3": f'[ "$1" = --version ] && echo Python {python} && exit\n'
                f'[ {python} = {SUPPORTED_VERSIONS["python3"]} ] && echo "$0"',
                "g++": f"echo {versions['g++']}",
                "cmake": f"echo cmake version {versions['cmake']}",
                "pkg-config": f"echo {versions['libhwy-dev']}",
            }
        for name, body in stubs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        for name in ("bash", "cat", "cut", "dirname", "env", "sed", "sort", "true"):
            (tmp_path / name).symlink_to(shutil.which(name))
        (log := tmp_path / "apt.log").touch()
        environment = {"PATH": str(tmp_path)}
        process = subprocess.run([SCRIPT, "run"], env=environment, capture_output=True, text=True)
        return process, "install" in log.read_text()

    return run_script


@pytest.mark.parametrize("installed", [True, False], ids=["installed", "offered"])
@pytest.mark.parametrize("package", OLD_VERSIONS)
def test_an_old_system_is_rejected_before_anything_is_installed(run_installer, package, installed):
    process, has_installed = run_installer(
        SUPPORTED_VERSIONS | {package: OLD_VERSIONS[package]}, installed
    )
    assert (process.returncode, has_installed) == (1, False)
    assert f"is {OLD_VERSIONS[package]}, and layerprof needs" in process.stderr
    assert "micromamba create -f environment.yml" in process.stderr


@pytest.mark.parametrize("installed", [True, False], ids=["installed", "offered"])
def test_a_new_system_gets_its_packages(run_installer, installed):
    process, has_installed = run_installer(SUPPORTED_VERSIONS, installed)
    assert (process.returncode, has_installed) == (0, True), process.stderr
