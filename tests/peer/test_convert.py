"""layerprof.nn.convert, against the module that it was given."""

import collections
import contextlib
import copy
import io
import random

import pytest

from layerprof import InputError, LayerprofError
from layerprof.nn import convert

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def configure_torch(monkeypatch):
    """One thread does not spin-wait on a loaded machine. The C++ tests cover the threading."""
    # Tiny layers are converted too.
    monkeypatch.setattr("layerprof.nn.pytorch.modules.MIN_SIZES", collections.defaultdict(int))
    thread_count = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


def make_norm(channels):
    norm = nn.BatchNorm2d(channels)
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 1.5)
    return norm


class Block(nn.Module):
    """A residual block. `path` selects control flow, which torch.fx could not trace."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(16, 16, 3, padding=1), make_norm(16)

    def forward(self, images, path="residual"):
        images = images * 2
        convolved = self.conv(images)
        if path == "overwrite_input":
            images.zero_()
        outputs = self.norm(convolved)
        if path == "reuse":
            return torch.cat([convolved, outputs.relu()])
        if path == "view":
            return outputs.relu().view(len(images), -1)
        alias = outputs
        outputs += images
        torch.relu_(outputs)
        return alias * 2


def assert_agrees(converted, module, *args, **kwargs):
    with torch.no_grad():
        expected = module.eval()(*args, **kwargs)
    torch.testing.assert_close(converted(*args, **kwargs), expected, rtol=1e-4, atol=1e-4)


def list_operators(module, *args, **kwargs):
    with torch.profiler.profile() as profile:
        module(*args, **kwargs)
    return {event.name.removeprefix("aten::") for event in profile.events()}


@pytest.fixture
def images():
    return torch.randn(2, 16, 24, 20)


@pytest.mark.parametrize("seed", range(30))
def test_random_layers_agree_on_the_example_and_on_another_shape(seed):
    rng = random.Random(seed)
    channels, filters = rng.choice([1, 3, 17, 64]), rng.choice([2, 16, 50, 64, 100])
    size, stride = rng.choice([1, 2, 3, 3, 3, 5, (1, 3)]), rng.choice([1, 1, 2])
    padding = rng.choice([0, 1, 2, "valid", "same" if stride == 1 and size != 2 else 0])
    layers = [
        nn.Conv2d(channels, filters, size, stride, padding, bias=rng.random() < 0.5),
        rng.choice([make_norm(filters), nn.Identity()]),
        rng.choice([nn.ReLU(), nn.ReLU(True), nn.ReLU6(), nn.Hardtanh(), nn.SiLU(True)]),
        nn.MaxPool2d(3, 2, 1, ceil_mode=rng.random() < 0.2),
    ]
    module, example = nn.Sequential(*layers), torch.randn(2, channels, 30, 27)
    converted = convert(module, example)
    assert_agrees(converted, module, example)
    assert_agrees(converted, module, torch.randn(1, channels, 7, 9))


def test_linear_accepts_any_leading_axes_and_strides():
    module = nn.Linear(300, 130)
    converted = convert(module, torch.randn(40, 300))
    assert "addmm" not in list_operators(converted, torch.randn(40, 300))
    for inputs in (torch.randn(300), torch.randn(300, 3, 70).movedim(0, 2), torch.randn(0, 300)):
        assert_agrees(converted, module, inputs)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        converted(torch.randn(4, 299))


def test_a_residual_block_is_one_kernel(images):
    module = Block()
    converted = convert(module, {"images": images, "path": "residual"})
    assert_agrees(converted, module, images)
    assert not list_operators(converted, images) & {"conv2d", "batch_norm", "add_", "relu_"}
    with torch.inference_mode():
        assert_agrees(converted, module, images)


@pytest.mark.parametrize("path", ["reuse", "view", "overwrite_input"])
def test_other_uses_limit_the_fusion(images, path):
    module = Block()
    converted = convert(module, (images, path))
    assert_agrees(converted, module, images, path)
    assert_agrees(converted, module, images)
    assert "conv2d" not in list_operators(converted, images, path)


def test_a_path_that_the_example_did_not_take_agrees_or_raises(images):
    module = Block()
    converted = convert(module, images)
    assert_agrees(converted, module, images, "reuse")
    with pytest.raises(LayerprofError, match="modified in place"):
        converted(images, "overwrite_input")
    with torch.inference_mode():
        actual = converted(images.clone(), "overwrite_input")
        expected = module.eval()(images.clone(), "overwrite_input")
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


class RandomGraph(nn.Module):
    """Applies random operations, some in place, to random earlier results."""

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(4, 4, 3, padding=1) for _ in range(14))
        self.norms = nn.ModuleList(make_norm(4) for _ in range(14))

    def forward(self, images, seed):
        rng, values = random.Random(seed), [images + 1]
        for conv, norm in zip(self.convs, self.norms, strict=True):
            operand, other = rng.choice(values[-1:] * 6 + values), rng.choice(values)
            unary = rng.choice([conv] * 6 + [norm] * 3 + [torch.relu, torch.relu_, torch.neg_])
            binary = rng.choice([torch.add, torch.Tensor.add_])
            values.append(unary(operand) if rng.random() < 0.8 else binary(operand, other))
        return values[-1], rng.choice(values)


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_agree_on_the_example_and_agree_or_raise_on_another_path(seed):
    module, images = RandomGraph(), torch.randn(1, 4, 5, 6)
    converted = convert(module, (images, seed))
    assert_agrees(converted, module, images, seed)
    assert {type(output) for output in converted(images, seed)} == {torch.Tensor}
    with torch.inference_mode():
        assert_agrees(converted, module, images, seed)
    for mode in (torch.no_grad, torch.inference_mode):
        with contextlib.suppress(LayerprofError), mode():
            outputs = [output.clone() for output in converted(images, seed + 1)]
            torch.testing.assert_close(outputs, module(images, seed + 1), rtol=1e-4, atol=1e-4)


def test_non_finite_inputs_stay_local(images):
    module = Block().eval()
    converted = convert(module, images)
    images[0, 3, 5, 5] = torch.nan
    assert torch.equal(converted(images).isnan(), module(images).isnan())


def write_through_numpy(module):
    array = module.conv.weight.detach().numpy()
    module(torch.zeros(1, 16, 8, 8))
    array *= 2


CHANGES = {
    "in place": lambda module: module.conv.weight.mul_(2),
    "data": lambda module: module.conv.weight.data[3, 2, 1].add_(1),
    "new data": lambda module: setattr(module.conv.bias, "data", torch.ones(16)),
    "transposed": lambda module: module.conv.weight.transpose_(2, 3),
    "numpy": write_through_numpy,
    "no bias": lambda module: setattr(module.conv, "bias", None),
    "statistics": lambda module: module.norm.running_var.data.mul_(3),
    "eps": lambda module: setattr(module.norm, "eps", 0.5),
    "shared memory": lambda module: module.share_memory().conv.weight.data.neg_(),
    "dilation": lambda module: [setattr(module.conv, k, (2, 2)) for k in ("padding", "dilation")],
    "state": lambda m: m.load_state_dict({k: v * 2 for k, v in m.state_dict().items()}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_weight_takes_effect(images, change):
    module = Block().eval()
    converted, reference = convert(module, images), copy.deepcopy(module)
    state = copy.deepcopy(module.state_dict())
    with torch.no_grad():
        CHANGES[change](converted)
        CHANGES[change](reference)
    assert_agrees(converted, reference, images)
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)


def test_a_change_to_the_original_gives_a_warning(images):
    module = Block()
    converted = convert(module, images)
    nn.init.zeros_(module.norm.weight)
    with pytest.warns(UserWarning, match="original module have changed"):
        converted(images)


def test_the_arguments_are_not_modified(images):
    module = nn.Sequential(nn.ReLU(inplace=True), Block(), nn.Dropout())
    before = copy.deepcopy((module.state_dict(), images, torch.get_rng_state()))
    converted = convert(module, images)
    torch.testing.assert_close(
        (module.state_dict(), images, torch.get_rng_state()), before, rtol=0, atol=0
    )
    assert module.training
    assert type(module[1].conv) is nn.Conv2d
    assert converted.state_dict().keys() == module.state_dict().keys()


def test_a_saved_module_keeps_the_kernels(images):
    module, file = Block(), io.BytesIO()
    converted = convert(module, images)
    torch.save(converted, file)
    file.seek(0)
    for restored in (torch.load(file, weights_only=False), copy.deepcopy(converted)):
        assert_agrees(restored, module, images)
        assert "conv2d" not in list_operators(restored, images)


def test_pytorch_runs_what_the_kernels_cannot(images):
    module = Block().eval()
    converted = convert(module, images)
    inputs = images.clone().requires_grad_()
    gradients = [torch.autograd.grad(m(inputs).sum(), inputs) for m in (converted, module)]
    torch.testing.assert_close(*gradients)
    assert_agrees(converted.double(), copy.deepcopy(module).double(), images.double())


def test_invalid_arguments_are_rejected(images):
    with pytest.raises(InputError, match=r"must be a torch\.nn\.Module"):
        convert(torch.relu, images)
    with pytest.raises(InputError, match="fails on example"):
        convert(Block(), images[:, :3])


def test_a_product_of_few_rows_remains_pytorchs(monkeypatch):
    sizes = collections.defaultdict(int, {"product rows": 4, "product": 1})
    monkeypatch.setattr("layerprof.nn.pytorch.modules.MIN_SIZES", sizes)
    layer, inputs = nn.Linear(64, 32), torch.randn(4, 64)
    assert type(convert(layer, inputs[:3])) is nn.Linear
    converted = convert(layer, inputs)
    assert type(converted) is not nn.Linear
    monkeypatch.setattr("layerprof.nn.pytorch.kernels.bind_kernel", None)
    assert torch.equal(converted(inputs[:3]), layer(inputs[:3]))
