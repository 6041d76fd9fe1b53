"""How often `layerprof compare` raises a false alarm, and how often it detects a 10% slowdown.

    python benchmarks/compare/rates.py [--keep DIRECTORY] [SHAPE ...]

For each shape it makes 20 runs of kernel.cpp and, between them, 20 of a copy that does 10% more
work. Each run is at 1 and 2 threads, with the default budget and no counters. Every unchanged run
is then the old side of two pairs, whose new sides ran half of the benchmark's duration apart.
"""

import argparse
import tempfile
from pathlib import Path

import layerprof
from layerprof.base.progress import Progress
from layerprof.config.sweep import load_sweep
from layerprof.plan.plan import make_plan
from layerprof.store.redaction import Redactor
from layerprof.store.writer import RunWriter
from layerprof.sweep.hardware import Hardware
from layerprof.sweep.metadata import describe_run
from layerprof.sweep.pipeline import measure_points

RUNS = 20
SHAPES = {
    "l2": (256, 200),
    "l3": (1024, 1000),
    "memory": (4096, 4096),
}  # by the level that holds the weights
EXTRA_PERCENT = {"unchanged": 0, "slower": 10}
KERNEL = Path(__file__).with_name("kernel.cpp").read_text()


def build_plan(shape, version, directory):
    kernel = directory / f"{version}.cpp"
    kernel.write_text(KERNEL.replace("percent = 0;", f"percent = {EXTRA_PERCENT[version]};"))
    inputs, outputs = SHAPES[shape]
    model = {"input": [inputs], "layers": [{"type": "fc", "outputs": outputs}]}
    keys = {"kernels": kernel, "impl": "mine", "threads": [1, 2], "counters": "time"}
    return make_plan(*load_sweep(model=model, races=False, **keys))


def run_sweep(plan, directory):
    """Run a sweep without its graphs, which would take longer than its timing."""
    directory.mkdir(parents=True)
    writer = RunWriter(directory, describe_run(plan) | {"finished": True}, Redactor(directory))
    with Progress(len(plan.points), visible=False) as progress:
        for result in measure_points(plan, plan.points, Hardware(), progress):
            writer.append(result.to_record())


def print_rates(shape, directory):
    for version in EXTRA_PERCENT:
        pairs = [
            layerprof.compare(
                directory / f"{shape}/unchanged{k}",
                directory / f"{shape}/{version}{(k + RUNS // 2 - 1) % RUNS}",
            )
            for k in range(RUNS)
        ]
        points = [change for pair in pairs for change in pair.changes]
        ratios = sorted(change.ratio for change in points)
        print(
            f"{shape}, {version}: an alarm in {sum(pair.regressed for pair in pairs)} of {RUNS} "
            f"pairs, at {sum(change.verdict == 'slower' for change in points)} of {len(points)} "
            f"points; ratios {ratios[0]:.2f} to {ratios[-1]:.2f}, "
            f"median {ratios[len(ratios) // 2]:.3f}"
        )


def main(shapes, directory):
    directory.mkdir(exist_ok=True)
    plans = {(s, v): build_plan(s, v, directory) for s in shapes for v in EXTRA_PERCENT}
    for k in range(RUNS):
        for (shape, version), plan in plans.items():
            if not (run := directory / f"{shape}/{version}{k}").exists():
                run_sweep(plan, run)
    for shape in shapes:
        print_rates(shape, directory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--keep", type=Path, help="keep the runs here, and use those that exist")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.shapes, arguments.keep or Path(scratch))
