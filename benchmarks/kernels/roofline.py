"""Prints the fraction of its roofline bound that each tuned function of a model reaches."""

import argparse
import csv
import os
import subprocess
from pathlib import Path

import shapes

from layerprof.base import native

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "build/roofline"
SOURCES = [ROOT / "benchmarks/kernels/roofline.cpp", ROOT / "harness/peaks/peaks.cpp"]


def build_program():
    """Compile roofline.cpp against the installed layers, unless the program is up to date."""
    library = native.get_directory() / "liblayerprof.so"
    newest = max(path.stat().st_mtime for path in [library, *SOURCES])
    if PROGRAM.exists() and PROGRAM.stat().st_mtime > newest:
        return
    PROGRAM.parent.mkdir(exist_ok=True)
    flags = ["-std=c++23", "-O3", "-fopenmp", f"-I{ROOT}", f"-Wl,-rpath,{library.parent}"]
    subprocess.run(["c++", *flags, *SOURCES, library, "-lhwy", "-o", PROGRAM], check=True)


def measure_layer(entry, shape, dtype, options):
    settings = [f"{key}={str(value).lower()}" for key, value in entry.items()]
    output = subprocess.check_output(
        [PROGRAM, str(options.rounds), dtype, ",".join(map(str, shape)), *settings],
        env=os.environ | {"OMP_NUM_THREADS": str(options.threads), "OMP_PROC_BIND": "true"},
        text=True,
    )
    for row in csv.DictReader(output.splitlines()):
        seconds = {name: float(row[name + "_bound"]) for name in ("compute", "memory")}
        limit, tuned = max(seconds, key=seconds.get), float(row["tuned"])
        yield f"{row['function']} {tuned * 1e3:6.2f} ms {seconds[limit] / tuned:4.0%} of {limit:7}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--dtype", nargs="+", choices=["f64", "f32"], default=["f64", "f32"])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--model", default="mininet")
    parser.add_argument("--layer", type=int, nargs="+", help="default: every conv and fc layer")
    parser.add_argument("--batch", type=int, default=4)
    options = parser.parse_args()
    build_program()
    for dtype in options.dtype:
        layers = shapes.iter_model_layers(options.model, options.batch)
        for index, (entry, shape) in enumerate(layers):
            if index in options.layer if options.layer else entry["type"] in ("conv", "fc"):
                cells = measure_layer(entry, shape, dtype, options)
                print(f"{dtype} {index:2} {entry['type']:4}", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
