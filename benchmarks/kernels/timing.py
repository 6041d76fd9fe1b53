"""Shared code of the kernel benchmarks: the process environment, and interleaved timing."""

import argparse
import functools
import os
import statistics
import sys
import time

import torch

from layerprof.plan.peers import list_backends
from layerprof.worker.python.torch_peer import PEER

SGD = {"lr": 1e-9, "momentum": 0.9, "weight_decay": 5e-4}
LONG_CALL_SECONDS = 0.02  # a longer call needs no separate warm-up


def create_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--dtype", nargs="+", choices=["f64", "f32"], default=["f32"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--turn", type=float, default=0.006, help="minimum seconds per sample")
    return parser


def restart_with_threads(threads, bind=True):
    """Re-execute the script with the thread and malloc settings, which libraries read on load."""
    environment = os.environ | {
        f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL")
    }
    if bind:
        # Linux may wake a worker on its master's CPU, where the two spin-wait for each other.
        environment["OMP_PROC_BIND"] = "true"
    # PyTorch is much faster when glibc does not return freed memory to the kernel.
    environment |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}
    if environment != dict(os.environ):
        os.execve(sys.executable, sys.orig_argv, environment)


def make_random_array(shape, dtype):
    """Return a random array that is aligned to a cache line, like PyTorch's own tensors."""
    return torch.rand(shape, dtype=getattr(torch, dtype.name)).sub_(0.5).numpy()


def make_binders(tuned, request, arrays):
    """Return, by name, functions that bind `tuned` and each peer back end to the same arrays."""
    tensors = {name: (array.ctypes.data, array.shape) for name, array in arrays.items()}
    request = request | {"tensors": tensors, "sgd": SGD, "layer": 0}
    names = list_backends(
        "torch", request["model"]["layers"], request["function"], request["dtype"]
    )
    binders = {name: functools.partial(PEER.bind, request | {"backend": name}) for name in names}
    return {"tuned": lambda: tuned, **binders}


def measure_seconds_per_call(call, duration):
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < duration or calls == 0:
        call()
        calls += 1
    return elapsed / calls


def time_interleaved(binders, options):
    """Return the median seconds per call of each binder. Interleaving cancels the machine's drift.

    The first round is a warm-up. A back end that is much slower than another is dropped. Each
    sample of short calls starts with untimed calls that warm the caches.
    """
    samples = {name: [] for name in binders}
    for round_index in range(options.rounds + 1):
        for name, times in samples.items():
            call = binders[name]()
            seconds = measure_seconds_per_call(call, options.turn * 2 / 3)
            if seconds <= LONG_CALL_SECONDS:
                seconds = measure_seconds_per_call(call, options.turn / 3)
            times.append(seconds)
        best = min(min(times) for name, times in samples.items() if name != "tuned")
        limit = best * (1.3 if round_index else 2)
        samples = {k: times for k, times in samples.items() if k == "tuned" or min(times) < limit}
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def report(label, seconds):
    """Print a row for `tuned` and the fastest back end, and return both times."""
    peer = min(seconds.keys() - {"tuned"}, key=seconds.get)
    tuned_seconds, peer_seconds = seconds["tuned"], seconds[peer]
    times = f"{tuned_seconds * 1e3:9.3f} ms {peer_seconds * 1e3:9.3f} ms"
    print(f"{label:88} {times} {peer_seconds / tuned_seconds:6.2f}x {peer}", flush=True)
    return tuned_seconds, peer_seconds
