"""Times `tuned` and the `torch` peer on the conv and fc layers of networks, or on random ones.

A sweep checks each point against the plain loops, which would take hours at these sizes. This
script instead calls the same peer in one process, interleaved with `tuned`, and checks no results.
"""

import collections
import functools
import itertools
import math
import statistics

import shapes
import timing
from networks import NETWORKS

FUNCTIONS = ["activate", "calc_grads", "fix_weights"]


def iter_function_binders(entry, shape, dtype):
    """Yield each function with its binders for `tuned` and each back end, which share tensors."""
    layer = shapes.build_layer(entry, shape, dtype=dtype, learning_rate=timing.SGD["lr"])
    inputs, input_grads, outputs, grads = (
        timing.make_random_array(extents, layer.dtype)
        for extents in [shape] * 2 + [(shape[0], *layer.output_shape)] * 2
    )
    layer.activate(inputs, outputs)
    # A layer's activate also copies its input for the backward functions, which the peer does not.
    model = shapes.build_model(entry, shape, dtype=dtype)
    tuned = {
        "activate": functools.partial(model.predict, inputs),
        "calc_grads": functools.partial(layer.calc_grads, grads, input_grads),
        "fix_weights": functools.partial(layer.fix_weights, grads),
    }
    trainable_names = ["weights", "weight_velocity", *(["biases", "bias_velocity"] * entry["bias"])]
    arrays = {"0.in": inputs, "0.out": outputs, "0.grads_in": grads}
    arrays |= {f"0.{name}": getattr(layer, name) for name in trainable_names}
    for function, call in tuned.items():
        request = {"model": {"layers": [entry]}, "function": function, "dtype": dtype}
        yield function, timing.make_binders(call, request, arrays)


def time_layers(name, layers, dtype, options):
    """Time each distinct layer once. Print the speedup for each function and in total."""
    totals, speedups = [0, 0], collections.defaultdict(list)
    counts = collections.Counter((tuple(entry.items()), shape) for entry, shape in layers)
    for index, ((items, shape), count) in enumerate(counts.items()):
        if options.layer and index not in options.layer:
            continue
        for function, binders in iter_function_binders(dict(items), shape, dtype):
            if function not in options.function:
                continue
            seconds = timing.time_interleaved(binders, options)
            label = f"{name} {index:2} {function:11} {shapes.describe_layer(dict(items), shape)}"
            tuned_seconds, peer_seconds = timing.report(label, seconds)
            speedups[function].append(peer_seconds / tuned_seconds)
            # A training step omits calc_grads of the first layer.
            if index or function != "calc_grads" or name not in NETWORKS:
                totals = [totals[0] + count * tuned_seconds, totals[1] + count * peer_seconds]
    for function, ratios in speedups.items():
        median = statistics.median(ratios)
        print(f"{name} {function}: min {min(ratios):.2f}x, median {median:.2f}x of {len(ratios)}")
    print(f"{name} total: {totals[1] / (totals[0] or math.nan):.2f}x\n", flush=True)


def main():
    parser = timing.create_parser(__doc__)
    parser.add_argument(
        "source", nargs="+", choices=[*NETWORKS, "conv", "fc"], help="network or type"
    )
    parser.add_argument("--batch", type=int, nargs="+", default=[8], help="for networks")
    parser.add_argument("--layer", type=int, nargs="+", help="as printed; default: all")
    parser.add_argument("--function", nargs="+", choices=FUNCTIONS, default=FUNCTIONS)
    parser.add_argument("--count", type=int, default=20, help="random layers of a type")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    timing.restart_with_threads(options.threads)

    for name, dtype in itertools.product(options.source, options.dtype):
        if name not in NETWORKS:
            layers = itertools.islice(shapes.iter_random_layers(name, options.seed), options.count)
            time_layers(name, layers, dtype, options)
        for batch in options.batch if name in NETWORKS else []:
            time_layers(name, NETWORKS[name](batch), dtype, options)


if __name__ == "__main__":
    main()
