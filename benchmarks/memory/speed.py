"""The time and memory of full traces."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from layerprof.config.files import locate_config


def time_traces(directory: Path) -> None:
    """Time the command, with its images. A larger batch adds accesses but hardly any data."""
    config = directory / "lab.toml"
    for impl, batch in (("baseline", 4), ("nn", 4), ("b", 4), ("n", 4), ("i", 4), ("nn", 16)):
        text = locate_config("lab-machine").read_text()
        config.write_text(text.replace("batch = 4", f"batch = {batch}"))
        command = [sys.executable, "-m", "layerprof", "trace", config, "--out", directory]
        start = time.perf_counter()
        process = subprocess.Popen(
            [*command, "--impl", impl, "--threads", "4"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        assert status == 0
        accesses = pd.read_csv(directory / "results" / "lab" / "trace.csv")["accesses"].sum()
        print(
            f"{impl:8} batch {batch:2}: {accesses / 1e6:4.0f} M accesses, {seconds:4.1f} s, "
            f"{usage.ru_maxrss / 1024:.0f} MiB in the largest process"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_traces(Path(scratch))
