"""How often a projected range contains the time that is then measured.

    python benchmarks/projection/accuracy.py [CPUS THREADS [SWEEP...]]

It projects THREADS threads while confined to CPUS of this machine's CPUs, and then measures them on
all of them. The default is 1 and 2; with more cores, try 2 and 8, which also checks how the
measured team of CPUS threads narrows the range. The SWEEP held-out selects all held-out sweeps.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

import pandas as pd

import layerprof
from layerprof.config.files import read_toml

EXAMPLES = Path(__file__).parents[2] / "examples"
FC = {"input": [1024], "layers": [{"type": "fc", "outputs": 1024}]}
SWEEPS = {
    "lab": {"layer": 14, "impl": ["baseline", "nn", "b", "n", "i", "tuned"]},
    "fc": {"model": FC, "function": ["activate", "calc_grads", "fix_weights"], "batch": 8},
    "conv": {"model": "lenet", "layer": 3, "function": ["activate", "calc_grads"], "batch": 16},
    "stencil": {"config": EXAMPLES / "stencil" / "stencil.toml"},
    "binning": {"config": EXAMPLES / "binning" / "binning.toml"},
    "pairs": {"config": EXAMPLES / "pairs" / "pairs.toml"},
    "conv f32": {
        "model": "lenet",
        "layer": 0,
        "function": "fix_weights",
        "dtype": "f32",
        "batch": 64,
    },
    "pool, relu": {"layer": [1, 2], "function": "activate", "batch": 16},
    "fc f32": {"layer": 16, "function": "activate", "dtype": "f32", "batch": 2},
    "knapsack": {"config": EXAMPLES / "knapsack" / "knapsack.toml"},
}
# These were not used in developing the method.
WIDE_CONV = {"input": [20, 20, 16], "layers": [{"type": "conv", "filters": 32, "size": 3}]}
TALL_FC = {"input": [300], "layers": [{"type": "fc", "outputs": 2000}]}
HELD_OUT = {
    "3x3 conv": {"model": WIDE_CONV, "function": ["activate", "fix_weights"], "batch": 4},
    "tall fc": {"model": TALL_FC, "function": ["activate", "calc_grads"], "batch": 6},
}
SWEEPS |= HELD_OUT


def run_sweep(keys, cpus, **overrides):
    original_mask = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(original_mask)[:cpus])
    try:
        with tempfile.TemporaryDirectory() as out:
            if "config" in keys:  # only the first value of each parameter
                params = read_toml(keys["config"]).get("params", {})
                overrides["params"] = {
                    k: v[0] if isinstance(v, list) else v for k, v in params.items()
                }
            return layerprof.run(
                out=out, progress=False, graphs=False, races=False, **keys, **overrides
            ).df
    finally:
        os.sched_setaffinity(0, original_mask)


def main(cpus=1, threads=2, *names):
    rows = []
    for name in HELD_OUT if names == ("held-out",) else names or SWEEPS:
        thread_counts = sorted({1, int(cpus), int(threads)})
        oversubscribed = run_sweep(SWEEPS[name], int(cpus), threads=thread_counts, budget=0.15)
        measured = run_sweep(
            SWEEPS[name], int(threads), threads=int(threads), counters="time", budget=0.15
        )
        oversubscribed = oversubscribed[oversubscribed["oversubscribed"]].reset_index()
        ranges = oversubscribed[["impl", "function", "ET_projected_low", "ET_projected_high"]]
        drift = oversubscribed["drift_high"] / oversubscribed["drift_low"]
        rows.append(ranges.assign(sweep=name, drift=drift, measured=measured["ET"].to_numpy()))
    table = pd.concat(rows, ignore_index=True)
    low, high = (table[f"ET_projected_{end}"] / table["measured"] for end in ("low", "high"))
    print(
        table[["sweep", "function", "impl", "measured", "drift"]]
        .assign(low=low, high=high)
        .to_string()
    )
    is_contained, is_projected = (low <= 1) & (high >= 1), low.notna()
    print(
        f"{is_projected.sum()} of {len(table)} projected; "
        f"the range contains {is_contained.sum()} of them"
    )
    is_held_out = table["sweep"].isin(HELD_OUT)
    contained_count, total_count = (
        (is_contained & is_held_out).sum(),
        (is_projected & is_held_out).sum(),
    )
    print(f"of those that were held out, it contains {contained_count} of {total_count}")
    print(f"median high / low: {statistics.median((high / low)[is_projected]):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
