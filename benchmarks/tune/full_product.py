"""`layerprof tune` on the fc starter, with an empty cache, against the full product of settings.

The best points of the product are then timed again, in the same rounds as tune's winner, since
the minimum of many noisy times is biased low. Exits with 1 if a target is exceeded.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import layerprof
from layerprof.plan.search_space import NATIVE, OTHER_COMPILER, REASSOCIATE, UNROLL

LAYERPROF = str(Path(sys.executable).with_name("layerprof"))
MAX_SECONDS, MAX_RATIO = 30, 1.05
FINALIST_COUNT = 3
PLACEMENTS = {"wait_policy": ["default", "active", "passive"], "bind": ["close", "spread", "none"]}
TIMING_ONLY = {"impl": "mine", "counters": "time", "races": False, "progress": False}


def time_tuning():
    subprocess.run([LAYERPROF, "new", "fc_layer_t", "calc_grads", "mine"], capture_output=True)
    start = time.perf_counter()
    subprocess.run([LAYERPROF, "tune", "mine.toml"], check=True, stderr=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    print(f"\ntune: {seconds:.1f} s; target {MAX_SECONDS} s")
    return seconds <= MAX_SECONDS


def run_product(placements):
    flag_sets = itertools.product(*(("", flags) for flags in (NATIVE, REASSOCIATE, UNROLL)))
    start = time.perf_counter()
    results = layerprof.run(
        "mine.toml",
        name="product",
        compiler=["g++", *([OTHER_COMPILER] if shutil.which(OTHER_COMPILER) else [])],
        flags=[" ".join(filter(None, flag_set)) for flag_set in flag_sets],
        **placements,
        **TIMING_ONLY,
    )
    print(f"the product: {len(results.df)} points in {time.perf_counter() - start:.0f} s")
    return True


def compare_finalists():
    df = layerprof.load("results/product").df.fillna({"flags": ""})
    winner = tomllib.loads(Path("mine-tuned.toml").read_text())
    keys = ["compiler", "flags", "wait_policy", "bind", "omp_threads"]
    finalists = df.sort_values("ET").drop_duplicates(["compiler", "flags"]).head(FINALIST_COUNT)
    ratios = []
    for row in finalists[keys].to_dict("records"):
        # Only points with the same thread count are compared, and the starter is serial.
        other = winner | {key: row[key] for key in keys[:-1]}
        (change,) = layerprof.compare(other, winner, budget=3, progress=False).changes
        ratios.append(change.ratio)
        print(f"tune's winner takes {change.ratio:.3f} of the time of {row}")
    print(f"at worst {max(ratios):.3f}; target {MAX_RATIO}")
    return max(ratios) <= MAX_RATIO


def main():
    parts = {
        "tune": time_tuning,
        "product": lambda: run_product({} if options.short else PLACEMENTS),
        "compare": compare_finalists,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", help="keeps the runs, so that the parts can run one by one")
    parser.add_argument("--part", choices=parts)
    parser.add_argument(
        "--short", action="store_true", help="a ninth of the product: no wait policies or bindings"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(options.directory or scratch)
        os.environ["XDG_CACHE_HOME"] = str(Path.cwd())
        targets_met = [parts[name]() for name in ([options.part] if options.part else parts)]
    return int(not all(targets_met))


if __name__ == "__main__":
    sys.exit(main())
