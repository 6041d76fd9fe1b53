"""Times `tuned` beside PyTorch on layers of published networks that no block size was chosen on.

Prints the geometric mean and the minimum of the speedups, by kind of layer and over all of them.
Do not tune on these layers; use functions.py for that.
"""

import statistics

import functions
import shapes
import timing
from networks import make_conv, make_fc

# The batches keep each call to a few milliseconds.
LAYERS = {
    "3x3": {
        "DenseNet-121": make_conv(8, 28, 128, 32, 3),
        "Inception v3": make_conv(4, 35, 96, 96, 3),
        "AlexNet": make_conv(4, 13, 192, 384, 3),
        "U-Net": make_conv(1, 64, 128, 128, 3, pad=0),
    },
    "strided": {
        "Inception v3": make_conv(1, 35, 288, 384, 3, 2, pad=0),
        "YOLOv3": make_conv(1, 208, 32, 64, 3, 2),
        "ConvNeXt-T": make_conv(4, 28, 192, 384, 2, 2, pad=0),
        "DCGAN": make_conv(8, 32, 64, 128, 4, 2, pad=1),
    },
    "1x1": {
        "MobileNetV2": make_conv(16, 14, 96, 576, 1),
        "DenseNet-121": make_conv(4, 28, 480, 128, 1),
        "Inception v3": make_conv(4, 17, 768, 192, 1),
        "SqueezeNet": make_conv(8, 27, 48, 192, 1),
    },
    "fc": {
        "MiniLM": make_fc(256, 384, 1536),
        "Whisper-base": make_fc(300, 2048, 512),
        "DLRM": make_fc(128, 1024, 512),
        "AlexNet": make_fc(16, 9216, 4096),
    },
}


def print_summary(name, speedups):
    mean = statistics.geometric_mean(speedups)
    print(f"{name}: geometric mean {mean:.2f}x, min {min(speedups):.2f}x of {len(speedups)}")


def main():
    parser = timing.create_parser(__doc__)
    parser.add_argument("--kind", nargs="+", choices=list(LAYERS), default=list(LAYERS))
    options = parser.parse_args()
    timing.restart_with_threads(options.threads)
    for dtype in options.dtype:
        speedups = {kind: [] for kind in options.kind}
        for kind in options.kind:
            for network, (entry, shape) in LAYERS[kind].items():
                for function, binders in functions.iter_function_binders(entry, shape, dtype):
                    label = f"{network:13} {function:11} {shapes.describe_layer(entry, shape)}"
                    tuned, peer = timing.report(label, timing.time_interleaved(binders, options))
                    speedups[kind].append(peer / tuned)
        for kind, values in speedups.items():
            print_summary(kind, values)
        print_summary("all", [value for values in speedups.values() for value in values])


if __name__ == "__main__":
    main()
