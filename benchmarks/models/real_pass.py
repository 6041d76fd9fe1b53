"""Measures how long a model's profile takes, and how well it agrees with PyTorch's own figures.

    python benchmarks/models/real_pass.py [MODEL...] [--default-variants]

It needs PyTorch, transformers and timm. Each model is profiled at 1 and 2 threads. The plain loop
and torch.profiler run with the worker's heap settings and thread binding.
"""

import argparse
import collections
import contextlib
import copy
import os
import statistics
import subprocess
import sys
import tempfile
import time
from unittest import mock

import torch

import layerprof
from examples import LOADERS
from layerprof.executors.whole_model import WORKER_ENVIRONMENT
from layerprof.sweep.sources.model.times import LayerTimes
from layerprof.sweep.timing import PointTimer

THREAD_COUNTS = [1, 2]
PASS_COUNT = 9
IDLE_SECONDS = 0.03  # lets the other process's threads stop spinning
MODULE_PREFIX = "module "


def run_sweep(model, example, keys):
    keys = {"threads": THREAD_COUNTS, "progress": False} | keys
    with tempfile.TemporaryDirectory() as out:
        return layerprof.run(model=model, example=example, out=out, **keys)


def time_imports(model):
    """Return the seconds in which a new process imports the library of `model`."""
    start = time.perf_counter()
    code = f"import os, torch, {type(model).__module__}; os._exit(0)"
    subprocess.run([sys.executable, "-c", code], check=True)
    return time.perf_counter() - start


def time_profile(model, example, keys, counters):
    """Print how long the tables and the whole sweep take, apart from the worker's imports."""
    import_seconds, table_times = time_imports(model), []
    keys = keys | {"counters": counters, "on_tables": lambda _: table_times.append(time.time())}
    start = time.time() + import_seconds
    run_sweep(model, example, keys)
    print(
        f"  counters = {counters}: {table_times[0] - start:.1f} s to the tables, and "
        f"{time.time() - start:.1f} s with graphs and report, "
        f"beyond {import_seconds:.1f} s of imports"
    )


@contextlib.contextmanager
def follow_calls(owner, name, get_point, action):
    """After each call of a method, run `action` on its point's threads. Yield the results."""
    results, method = collections.defaultdict(list), getattr(owner, name)

    def run_both(*arguments):
        method(*arguments)
        if (point := get_point(*arguments)).impl == "torch":
            torch.set_num_threads(point.threads)
            time.sleep(IDLE_SECONDS)
            with torch.no_grad():
                results[point.threads].append(action())
            time.sleep(IDLE_SECONDS)

    with mock.patch.object(owner, name, run_both):
        yield results


def time_passes(model, example, pass_count=PASS_COUNT):
    """Return the median seconds of a pass. Each gets its own copy of any KV cache."""
    seconds = []
    for arguments in [copy.deepcopy(example) for _ in range(pass_count)]:
        start = time.perf_counter()
        model(**arguments)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def profile_operators(model, example):
    """Return torch.profiler's microseconds in each (module, outermost operator)."""
    scopes = []

    def enter_scope(name):
        scopes.append(torch.profiler.record_function(MODULE_PREFIX + name).__enter__())

    with contextlib.ExitStack() as hooks:
        for name, module in model.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(lambda *_, n=name: enter_scope(n)))
            hooks.enter_context(
                module.register_forward_hook(lambda *_: scopes.pop().__exit__(None, None, None))
            )
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
            time_passes(model, example)
    times = collections.Counter()
    for event in profiler.events():
        parent = event.cpu_parent
        if parent and parent.name.startswith(MODULE_PREFIX) and event.name.startswith("aten::"):
            times[parent.name.removeprefix(MODULE_PREFIX), event.name] += event.cpu_time_total
    return times


def compare_shares(results, thread_count, profiler_times):
    """Return the name and both shares of the layer whose share of all layers differs most."""

    def select_rows(table):
        is_selected = (table["impl"] == "torch") & (table["omp_threads"] == thread_count)
        return table[is_selected & table["layer"].notna()]

    operators = select_rows(results.operators).query("thread == 0").fillna({"module": ""})
    keys = zip(operators["module"], operators["operator"], strict=True)
    expected = operators.assign(time=[profiler_times[key] for key in keys])
    expected = expected.groupby("layer")["time"].sum() / expected["time"].sum()
    layers = select_rows(results.layer_times).set_index("layer")
    actual = layers["ET"] / layers["ET"].sum()
    worst = (actual - expected).abs().idxmax()
    return layers["name"][worst], actual[worst], expected[worst]


def print_agreement(model, example, keys):
    """The plain loop and torch.profiler take turns with the sweep, so that drift cancels."""
    with (
        follow_calls(
            PointTimer,
            "run_round",
            lambda timer, *_: timer.result.point,
            lambda: time_passes(model, example, 3),
        ) as plain_times,
        follow_calls(
            LayerTimes,
            "measure",
            lambda _, executor, __: executor.point,
            lambda: profile_operators(model, example),
        ) as profiles,
    ):
        results = run_sweep(model, example, keys | {"graphs": False, "budget": 3})
    points = results.df.query("impl == 'torch'").set_index("omp_threads")
    for thread_count in THREAD_COUNTS:
        point = points.loc[thread_count]
        round_times = results.samples.query(f"point == {point['point']}")["ET"]
        plain_seconds = statistics.median(plain_times[thread_count])
        ratio = statistics.median(round_times / plain_times[thread_count])
        layer, actual, expected = compare_shares(results, thread_count, profiles[thread_count][0])
        print(
            f"  threads = {thread_count}: the rows add up to {1e3 * point['ET']:.1f} ms "
            f"({1e3 * point['marked_ET']:.1f} ms before scaling), and a plain loop takes "
            f"{1e3 * plain_seconds:.1f} ms ({point['ET'] / plain_seconds - 1:+.1%})\n"
            f"    each round, disturbed or not, over the loop after it: {ratio - 1:+.1%}\n"
            f"    largest difference: {layer} has {actual:.1%}, and {expected:.1%} in "
            f"torch.profiler ({100 * (actual - expected):+.1f} points)"
        )


def report_model(name, keys):
    model, example = LOADERS[name]()
    print(name)
    for counters in ("time", "auto"):
        time_profile(model, example, keys, counters)
    print_agreement(model, example, keys)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", default=list(LOADERS), help=", ".join(LOADERS))
    parser.add_argument("--default-variants", action="store_true", help="also time the variants")
    parser.add_argument("--own-settings", action="store_true", help="do not match the worker's")
    options = parser.parse_args()
    # Under glibc's defaults, which layers pay for page faults depends on the process's history.
    environment = os.environ | WORKER_ENVIRONMENT | {"OMP_PROC_BIND": "close"}
    if not options.own_settings and environment != dict(os.environ):
        os.execve(sys.executable, sys.orig_argv, environment)
    for model_name in options.models:
        report_model(model_name, {} if options.default_variants else {"impl": "torch"})
