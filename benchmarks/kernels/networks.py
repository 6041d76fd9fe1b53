"""The conv and fc layers of published networks, each as (layer entry, input shape)."""

TOKENS = 128  # per sample, in GPT-2's training and prompt processing


def make_conv(batch, side, channels, filters, size, stride=1, pad=None, bias=False):
    window = {"size": size, "stride": stride, "pad": size // 2 if pad is None else pad}
    entry = {"type": "conv", "filters": filters, **window, "bias": bias}
    return entry, (batch, side, side, channels)


def make_fc(rows, inputs, outputs, bias=True):
    return {"type": "fc", "outputs": outputs, "activation": "none", "bias": bias}, (rows, inputs)


def iter_resnet_layers(batch, depths, expansion):
    yield make_conv(batch, 224, 3, 64, 7, 2)
    side, channels = 56, 64
    for stage, depth in enumerate(depths):
        width = 64 << stage
        for block in range(depth):
            stride = 2 if stage and not block else 1
            if expansion == 1:
                yield make_conv(batch, side, channels, width, 3, stride)
                yield make_conv(batch, side // stride, width, width, 3)
            else:
                yield make_conv(batch, side, channels, width, 1)
                yield make_conv(batch, side, width, width, 3, stride)
                yield make_conv(batch, side // stride, width, width * expansion, 1)
            if channels != width * expansion:
                yield make_conv(batch, side, channels, width * expansion, 1, stride)
            side, channels = side // stride, width * expansion
    yield make_fc(batch, channels, 1000)


def iter_vgg16_layers(batch):
    channels = 3
    for stage, depth in enumerate([2, 2, 3, 3, 3]):
        filters = min(64 << stage, 512)
        for _ in range(depth):
            yield make_conv(batch, 224 >> stage, channels, filters, 3, bias=True)
            channels = filters
    yield from [
        make_fc(batch, 7 * 7 * 512, 4096),
        make_fc(batch, 4096, 4096),
        make_fc(batch, 4096, 1000),
    ]


def list_transformer_layers(rows):
    return 12 * [
        make_fc(rows, *size) for size in [(768, 2304), (768, 768), (768, 3072), (3072, 768)]
    ]


def iter_vit_b_layers(batch):
    yield make_conv(batch, 224, 3, 768, 16, 16, pad=0, bias=True)
    yield from list_transformer_layers(batch * 197)
    yield make_fc(batch, 768, 1000)


def list_gpt2_layers(rows):
    return [*list_transformer_layers(rows), make_fc(rows, 768, 50257, bias=False)]


def list_3x3_layers(batch):
    """Return 3 x 3 convolutions with stride 1 over a range of channel counts and image sizes."""
    sizes = [(14, 32), (28, 32), (56, 32), (14, 64), (56, 64), (14, 128), (28, 128), (14, 256)]
    return [make_conv(batch, side, channels, channels, 3) for side, channels in [*sizes, (14, 512)]]


NETWORKS = {
    "resnet18": lambda batch: iter_resnet_layers(batch, [2, 2, 2, 2], 1),
    "resnet50": lambda batch: iter_resnet_layers(batch, [3, 4, 6, 3], 4),
    "vgg16": iter_vgg16_layers,
    "vit_b": iter_vit_b_layers,
    "gpt2": lambda batch: list_gpt2_layers(batch * TOKENS),
    "gpt2_token": list_gpt2_layers,  # generation, one token at a time
    "3x3": list_3x3_layers,
}
