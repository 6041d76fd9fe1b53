"""Results directories with synthetic numbers, for sweeps that would be slow to run.

Rows are dicts of cells by column name. The synthetic machine has two CPUs.
"""

import csv
import itertools
import json

from layerprof.store import columns
from layerprof.store.cells import to_cell

FC = {
    "dataset": "mininet",
    "training_inputs_count": 4,
    "dtype": "f64",
    "isa": "sse2",
    "function": "calc_grads",
    "layer": 14,
    "layer_type": "fc_layer_t",
}
WORKLOAD = dict.fromkeys(FC) | {"dataset": "stencil", "function": "run", "isa": "sse2"}
PEAKS = {"flops": 1.3e8, "bytes": 1.3e8, "peak_flops": 1.3e11, "peak_bandwidth": 3e10}


def make_point(impl, threads, time, **cells):
    """Return a row of results.csv whose ET is `time`, or that has no times if that is None."""
    row = FC | {"impl": impl, "omp_threads": threads, "oversubscribed": threads > 2, "status": "ok"}
    if time is not None:
        row |= {"reps": 10, "runtime": 10 * time, "ET": time}
        row |= {"ET_low": 0.97 * time, "ET_high": 1.04 * time}
    return row | cells


def make_counts(threads, work=1.0):
    """Return the counter columns of a point, with every count scaled by `work`."""
    return {
        "IC": 2.7e8 * work / threads,
        "TIC": 2.7e8 * work,
        "misses": 1.7e7 * work / threads**1.2,
        "Tmisses": 1.7e7 * work / threads**0.2,
        "cycles": 6e7 * work / threads**0.7,
        "IC_source": "valgrind",
        "misses_source": "simulated",
        "cycles_source": "estimated",
        "totals": "summed",
    }


def make_projected_sweep(**contention_times):
    """Return rows at 1, 2 and 4 threads for each variant in `contention_times`.

    Each variant takes 1 s on one thread. At 4 threads its measured time is 50 s, and its projected
    time is about 0.97 / 4 to 1.04 / 4 plus its contention time.
    """
    rows = []
    for impl, seconds in contention_times.items():
        projection = {"critical_IC": make_counts(4)["IC"], "contention_time": seconds}
        rows += [make_point(impl, count, 1 / count, **make_counts(count)) for count in (1, 2)]
        rows.append(make_point(impl, 4, 50.0, **make_counts(4), **projection))
    return rows


def make_grid(**axes):
    """Return the Cartesian product of `axes` as dicts."""
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def make_thread_rows(rows):
    """Return the rows of threads.csv for `rows`, with fixed fractions of each ET."""
    fractions = {"work_time": 0.6, "serial_time": 0.1, "barrier_time": 0.2, "fork_join_time": 0.1}
    fractions |= {"lock_time": 0, "user_time": 0.7, "kernel_time": 0.1, "off_cpu_time": 0.2}
    return [
        {name: row[name] for name in ("impl", "omp_threads")}
        | {name: fraction * row["ET"] for name, fraction in fractions.items()}
        | {"point": point, "thread": thread}
        for point, row in enumerate(rows)
        if row["status"] == "ok"
        for thread in range(row["omp_threads"])
    ]


def write_run(directory, rows, params=(), events=(), metrics=None, tables=None, **run):
    """Write a run of format 1 to `directory`, and return `directory`.

    `tables` has the rows of the detail tables by name, and `run` overrides keys of run.json.
    """
    directory.mkdir(parents=True, exist_ok=True)
    headers = {name: list(table) for name, table in columns.DETAILS.items()}
    header = columns.build_results_header(list(params), list(events), list(metrics or {}))
    if not any("subject" in row for row in rows):
        header.remove("subject")  # the reader infers it
    headers["results"] = header
    results = [row | {"point": point} for point, row in enumerate(rows)]
    tables = (tables or {}) | {"results": results}
    for name, header in headers.items():
        with (directory / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            lines = ([to_cell(row.get(key)) for key in header] for row in tables.get(name, ()))
            csv.writer(file, lineterminator="\n").writerows([header, *lines])
    defaults = {
        "format": 1,
        "name": directory.name,
        "finished": True,
        "params": list(params),
        "config": {"events": list(events), "metrics": metrics or {}},
        "machine": {"cpu": "A synthetic CPU", "usable_cpus": 2},
    }
    (directory / "run.json").write_text(json.dumps(defaults | run), encoding="utf-8")
    return directory
