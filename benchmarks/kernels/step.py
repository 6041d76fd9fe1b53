"""Times a training step of `tuned` and of the `torch` peer, without sweep.py's result check."""

import itertools

import numpy as np
import shapes
import timing

from layerprof import nn
from layerprof.config.model import load_model


def make_step_binders(name, batch, dtype):
    model = nn.Model(name, dtype=dtype, learning_rate=timing.SGD["lr"])
    arrays = model.parameters() | model.velocities()
    layers = list(shapes.iter_model_layers(name, batch))
    for index, (entry, shape) in enumerate(layers):
        out_shape = (batch, *shapes.build_layer(entry, shape).output_shape)
        arrays[f"{index}.in"] = timing.make_random_array(shape, model.dtype)
        for tensor in ("out", "grads_in", "winners"):
            arrays[f"{index}.{tensor}"] = np.zeros(out_shape, model.dtype)
    arrays["targets"] = timing.make_random_array(out_shape, model.dtype)
    entries, loss = [entry for entry, _ in layers], load_model(name).loss
    request = {"model": {"layers": entries, "loss": loss}, "function": "train_model"}

    def run_tuned_step():
        model.train_step(arrays["0.in"], arrays["targets"])

    return timing.make_binders(run_tuned_step, request | {"dtype": dtype}, arrays)


def main():
    parser = timing.create_parser(__doc__)
    parser.add_argument("model", choices=["mininet", "lenet"])
    parser.add_argument("--batch", type=int, nargs="+", default=[4])
    options = parser.parse_args()
    timing.restart_with_threads(options.threads)
    for batch, dtype in itertools.product(options.batch, options.dtype):
        seconds = timing.time_interleaved(make_step_binders(options.model, batch, dtype), options)
        timing.report(f"{options.model} {batch} {dtype}", seconds)


if __name__ == "__main__":
    main()
