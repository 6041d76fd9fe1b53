"""Scores how often `explain` ranks a case's expected cause first, and how often a wrong one.

    python benchmarks/explain/score.py OUT [--measure] [--only SET] [--cases NAME ...]

The sets are the kernels of development.cpp and held_out.cpp, and the files in programs/.
`--measure` sweeps the cases into OUT, and needs two idle x86-64 cores with AVX2. Without it, the
results already in OUT are scored again. The expected causes are model-labelled.
"""

import argparse
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import layerprof

SOURCE_DIRECTORY = Path(__file__).parent
CASE_SETS = ("development", "held_out", "programs")
NO_CAUSE = ("none", "unexplained", "withheld")
COMPILERS = {".c": ["gcc"], ".cpp": ["g++", "-std=c++23"]}
KERNEL_LABEL = re.compile(r"^KERNEL\((\w+), (\w+), (\d)", re.MULTILINE)
PROGRAM_LABEL = re.compile(r"^// Expected: (\w+) at (\d) threads?\.", re.MULTILINE)


class Label(NamedTuple):
    cause: str
    thread_count: int  # at which the cause appears
    source: Path


def read_labels(case_set, program_directory):
    """Return the label of each case in `case_set`, by name."""
    if case_set != "programs":
        source = SOURCE_DIRECTORY / f"{case_set}.cpp"
        matches = KERNEL_LABEL.findall(source.read_text())
        return {name: Label(cause, int(threads), source) for name, cause, threads in matches}
    sources = sorted(path for path in program_directory.iterdir() if path.suffix in COMPILERS)
    return {
        source.stem: Label(cause, int(threads), source)
        for source in sources
        for cause, threads in PROGRAM_LABEL.findall(source.read_text())
    }


def measure_kernels(case_set, labels, output_directory):
    """Run one sweep for each thread count in `labels`."""
    for thread_count in sorted({label.thread_count for label in labels.values()}):
        kernels = [name for name, label in labels.items() if label.thread_count == thread_count]
        layerprof.run(
            {"kernels": labels[kernels[0]].source, "params": {"kernel": kernels}, "races": False},
            name=f"{case_set}-{kernels[0]}",
            threads=sorted({1, thread_count}),
            budget=0.1,
            out=output_directory,
            progress=False,
            graphs=False,
        )


def measure_programs(labels, output_directory):
    """Build and sweep each program. One that has an OpenMP directive gets -fopenmp."""
    binary_directory = output_directory.resolve() / "bin"
    binary_directory.mkdir(parents=True, exist_ok=True)
    for name, (_, thread_count, source) in labels.items():
        binary = binary_directory / name
        flags = ["-O2", "-g", "-fopenmp" if "#pragma omp" in source.read_text() else "-pthread"]
        subprocess.run([*COMPILERS[source.suffix], *flags, source, "-o", binary, "-lm"], check=True)
        layerprof.run(
            commands={name: [str(binary)]},
            name=f"programs-{name}",
            threads=sorted({1, thread_count}),
            budget=0.3,
            out=output_directory,
            progress=False,
            graphs=False,
        )


def read_main_causes(case_set, output_directory):
    """Return the main cause of each case, from the latest run that measured it."""
    causes = {}
    run_files = output_directory.glob(f"results/{case_set}-*/run.json")
    for run_file in sorted(run_files, key=lambda path: path.stat().st_mtime):
        results = layerprof.load(run_file.parent)
        column = "impl" if case_set == "programs" else "kernel"
        for name in results.df[column].unique():
            (row,) = results.explain(only=f"{column}={name}").summary
            causes[name] = row.cause.name if row.cause else "none"
    return causes


def print_score(case_set, labels, output_directory):
    expected = {name: label.cause for name, label in labels.items()}
    causes = read_main_causes(case_set, output_directory)
    actual = {name: cause for name, cause in causes.items() if name in expected}
    correct = [name for name in actual if actual[name] == expected[name] != "none"]
    wrong = [name for name in actual if actual[name] not in (expected[name], *NO_CAUSE)]
    for name in actual:
        if name in wrong or (name not in correct and expected[name] != "none"):
            print(f"  {name}: expected {expected[name]}, reported {actual[name]}")
    clean_count = sum(expected[name] == "none" for name in actual)
    print(
        f"{case_set}: the right cause first in {len(correct)} of {len(actual) - clean_count}; a "
        f"wrong cause in {len(wrong)} of {len(actual)}, {clean_count} of them clean; "
        f"{len(expected) - len(actual)} not measured"
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path)
    parser.add_argument("--measure", action="store_true")
    parser.add_argument("--only", choices=CASE_SETS)
    parser.add_argument("--cases", nargs="+", metavar="NAME", help="measure and score only these")
    parser.add_argument("--program-directory", type=Path, default=SOURCE_DIRECTORY / "programs")
    arguments = parser.parse_args()
    for case_set in [arguments.only] if arguments.only else CASE_SETS:
        labels = read_labels(case_set, arguments.program_directory)
        labels = {name: labels[name] for name in arguments.cases or labels if name in labels}
        if not labels:
            continue
        if arguments.measure and case_set == "programs":
            measure_programs(labels, arguments.out)
        elif arguments.measure:
            measure_kernels(case_set, labels, arguments.out)
        print_score(case_set, labels, arguments.out)


if __name__ == "__main__":
    main()
