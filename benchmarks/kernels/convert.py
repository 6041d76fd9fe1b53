"""Times `layerprof.nn.convert` beside eager PyTorch and ONNX Runtime, on torchvision's models.

The weights are random. Each speedup is the median over rounds, in which the three take turns.
"""

import io
import statistics
import time
import warnings

import timing
import torch
import torchvision

from layerprof import nn

IDLE_SECONDS = 0.05  # lets the previous runtime's threads stop spinning


def create_onnx_call(module, images, threads):
    import onnxruntime

    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (images,), file, input_names=["images"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    return lambda: session.run(None, {"images": images.numpy()})


def time_model(name, options):
    torch.manual_seed(0)
    module = torchvision.models.get_model(name).eval()
    images = torch.randn(options.batch, 3, 224, 224)
    converted = nn.convert(module, images)
    calls = {"tuned": lambda: converted(images), "eager": lambda: module(images)}
    if name in options.onnx:
        calls["onnxruntime"] = create_onnx_call(module, images, options.threads)
    samples = {variant: [] for variant in calls}
    for _ in range(options.rounds):
        for variant, call in calls.items():
            time.sleep(IDLE_SECONDS)
            call()
            samples[variant].append(timing.measure_seconds_per_call(call, options.turn))
    for variant, times in samples.items():
        speedup = statistics.median(a / b for a, b in zip(times, samples["tuned"], strict=True))
        print(
            f"{name:20} {variant:12} {statistics.median(times) * 1e3:8.2f} ms, "
            f"tuned is {speedup:.2f}x as fast",
            flush=True,
        )


def main():
    parser = timing.create_parser(__doc__)
    parser.add_argument("models", nargs="*", default=["resnet18", "resnet50", "vgg16", "vit_b_16"])
    parser.add_argument("--onnx", nargs="*", default=["resnet18", "resnet50"], help="models")
    parser.add_argument("--batch", type=int, default=1)
    parser.set_defaults(turn=0.1, rounds=7)
    options = parser.parse_args()
    # ONNX Runtime's threads would inherit the one CPU of a bound main thread.
    timing.restart_with_threads(options.threads, bind=False)
    for name in options.models:
        with torch.no_grad():
            time_model(name, options)


if __name__ == "__main__":
    main()
