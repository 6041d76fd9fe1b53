"""A tensor has padding after its last element, but a caller's array may have none."""

import ctypes
import mmap

import numpy as np
import pytest

from layerprof import nn

from . import samples

mprotect = ctypes.CDLL(None).mprotect
mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def copy_next_to_guard_page(array, at_end):
    """Return a copy whose start, or end if `at_end`, is adjacent to an inaccessible page."""
    page = mmap.PAGESIZE
    data_bytes = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, data_bytes + 2 * page), np.uint8)
    for guard_offset in (0, page + data_bytes):
        assert mprotect(memory.ctypes.data + guard_offset, page, 0) == 0
    start = page + (data_bytes - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.slow
@pytest.mark.parametrize("isa", nn.isas())
@pytest.mark.parametrize("kind", samples.CLASSES)
def test_kernels_stay_inside_the_arrays(kind, isa):
    for seed in range(24):
        rng, at_end = np.random.default_rng(seed), seed % 4 != 0
        shape = samples.sample_image_shape(rng, 7, samples.choose(rng, 3, 20))
        entry = samples.sample_layer(rng, kind, shape, 40)
        options = {
            "isa": isa,
            "dtype": samples.choose(rng, "f32", "f64"),
            "seed": seed,
            "threads": 1,
        }
        reference, layer = (samples.make_layer(entry, shape, **options) for _ in range(2))
        inputs = samples.sample_batch(rng, layer, samples.sample_int(rng, 1, 20))
        outputs = reference.activate(inputs)
        actual = layer.activate(
            copy_next_to_guard_page(inputs, at_end),
            out=copy_next_to_guard_page(0 * outputs, at_end),
        )
        assert np.array_equal(actual, outputs)
        for function in ("calc_grads", "calc_grads_and_fix_weights"):
            actual = getattr(layer, function)(
                copy_next_to_guard_page(outputs, at_end),
                copy_next_to_guard_page(0 * inputs, at_end),
            )
            assert np.array_equal(actual, getattr(reference, function)(outputs))
        layer.fix_weights(copy_next_to_guard_page(outputs, at_end))
