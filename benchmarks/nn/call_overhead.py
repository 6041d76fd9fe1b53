"""Times a call from Python into a tiny layer, which bounds the binding's overhead.

Exits with 1 if the target is exceeded. PyTorch is timed too, if it is installed.
"""

import importlib.util
import statistics
import sys
import timeit
from functools import partial

import numpy as np

from layerprof import nn

TARGET_MICROSECONDS = 2
CALLS, ROUNDS = 5000, 15


def build_layerprof_calls():
    layers = {
        "fc": nn.Fc(8, 8, threads=1),
        "relu": nn.Relu(8, threads=1),
        "conv": nn.Conv((2, 2, 1), 2, 2, threads=1),
    }
    for name, layer in layers.items():
        inputs = np.ones((1, *layer.input_shape))
        outputs = layer.activate(inputs)
        grads = np.zeros_like(outputs)
        layer.weight_decay = 0  # or the weights shrink to denormals, which are slow
        yield f"{name}.activate", partial(layer.activate, inputs)
        yield f"{name}.activate(out=)", partial(layer.activate, inputs, out=outputs)
        yield f"{name}.calc_grads", partial(layer.calc_grads, grads)
        yield f"{name}.fix_weights", partial(layer.fix_weights, grads)


def build_torch_calls():
    if importlib.util.find_spec("torch") is None:
        return
    import torch

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    yield "torch.nn.Linear", partial(torch.nn.Linear(8, 8), torch.ones(1, 8))
    yield "torch.nn.ReLU", partial(torch.nn.ReLU(), torch.ones(1, 8))
    yield "torch.nn.Conv2d", partial(torch.nn.Conv2d(1, 2, 2), torch.ones(1, 1, 2, 2))


def main():
    layerprof_calls = dict(build_layerprof_calls())
    calls = layerprof_calls | dict(build_torch_calls())
    rounds = [
        {name: timeit.timeit(call, number=CALLS) / CALLS * 1e6 for name, call in calls.items()}
        for _ in range(ROUNDS)
    ]
    medians = {name: statistics.median(times[name] for times in rounds) for name in calls}
    for name, microseconds in medians.items():
        print(f"{name:24}{microseconds:6.2f} µs")
    return int(max(medians[name] for name in layerprof_calls) > TARGET_MICROSECONDS)


if __name__ == "__main__":
    sys.exit(main())
