"""Sweeps `tuned` and its peers on a model's training step, or on some of its layers."""

import argparse
import tempfile

import layerprof

POINT = ["full_name", "training_inputs_count", "dtype", "omp_threads"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a built-in model's name, or a file")
    parser.add_argument("--batch", type=int, nargs="+", default=[4])
    parser.add_argument("--function", nargs="+", default=["train_model"])
    parser.add_argument("--layer", type=int, nargs="+", default=["all"])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--dtype", nargs="+", default=["f32"])
    parser.add_argument("--peer", nargs="+", choices=["torch", "numpy"], default=["torch"])
    keys = vars(parser.parse_args())
    impl = ["tuned", *keys.pop("peer")]
    with tempfile.TemporaryDirectory() as out:
        df = layerprof.run(impl=impl, counters="time", races=False, out=out, **keys).df
    milliseconds = df.pivot(index=POINT, columns="impl", values="ET") * 1e3
    milliseconds["speedup"] = milliseconds[impl[1:]].min(axis=1) / milliseconds["tuned"]
    print(milliseconds.round(2).to_string())


if __name__ == "__main__":
    main()
