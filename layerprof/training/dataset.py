"""Validates a data set against a model, and splits it into batches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from layerprof import nn
from layerprof.base.errors import InputError
from layerprof.nn.network import Array
from layerprof.training.config import Data
from layerprof.training.files import NamedArray, read_arrays

Labels = NDArray[np.int64]
# Values are converted in chunks, so that a whole data set of bytes is never held as floats.
_CHUNK_VALUES = 1 << 16


@dataclass(frozen=True)
class Scaling:
    """The input normalization: the model receives (value - mean) / deviation."""

    mean: float = 0.0
    deviation: float = 1.0

    @classmethod
    def from_images(cls, images: NDArray[Any]) -> "Scaling":
        """Return the scaling that gives `images` a mean of 0 and a standard deviation of 1."""
        mean = float(images.mean(dtype=np.float64))
        squares = sum(
            np.square(np.subtract(chunk, mean, dtype=np.float64)).sum()
            for chunk in _iter_chunks(images)
        )
        return cls(mean, math.sqrt(squares / images.size) or 1.0)

    def apply(self, images: NDArray[Any], dtype: np.dtype[Any]) -> Array:
        """Return a scaled copy of `images` with the element type `dtype`."""
        scaled: Array = images.astype(np.result_type(images.dtype, dtype))
        scaled -= self.mean
        scaled *= 1 / self.deviation
        return scaled.astype(dtype, copy=False)


@dataclass(frozen=True)
class Samples:
    images: NDArray[Any]  # in their stored dtype
    labels: Labels

    def iter_batches(
        self, size: int, order: NDArray[np.int64] | None = None
    ) -> Iterator[tuple[NDArray[Any], Labels]]:
        """Yield (images, labels) in batches of `size`, permuted by `order` if it is given."""
        for start in range(0, len(self.labels), size):
            batch = slice(start, start + size)
            indices = batch if order is None else order[batch]
            yield self.images[indices], self.labels[indices]


def load_samples(data: Data, model: nn.Model) -> tuple[Samples, Samples | None]:
    """Return the training set and the test set, which is None if `data` has none."""
    class_count = math.prod(model.output_shape)
    if class_count < 2:
        raise InputError("the model has 1 output, but needs one for each class")
    arrays = read_arrays(data)

    def load_split(split: str) -> Samples:
        images, labels = arrays[f"{split}_images"], arrays[f"{split}_labels"]
        samples = Samples(to_images(images, model.input_shape), _to_labels(labels, class_count))
        if len(samples.images) != len(samples.labels):
            raise InputError(
                f"{images.origin} has {len(samples.images):,} samples, "
                f"but {labels.origin} has {len(samples.labels):,} labels"
            )
        return samples

    return load_split("train"), load_split("test") if "test_images" in arrays else None


def to_images(source: NamedArray, shape: tuple[int, ...]) -> NDArray[Any]:
    """Reshape the samples of `source` to `shape`. Raises InputError if that is ambiguous."""
    images = _validate_numeric(source)
    sample_shape = images.shape[1:]
    same_axes = [n for n in sample_shape if n > 1] == [n for n in shape if n > 1]
    flattened = len(shape) == 1 or (len(sample_shape) == 1 and shape[-1] == 1)
    if not same_axes and not (flattened and math.prod(sample_shape) == math.prod(shape)):
        hint = ""
        if images.ndim == 1:
            hint = "; check that it is not the array of labels"
        elif len(sample_shape) == 3 and (*sample_shape[1:], sample_shape[0]) == shape:
            hint = "; put the channels last, with .transpose(0, 2, 3, 1)"
        raise InputError(
            f"{source.origin} has samples of shape {sample_shape}, "
            f"but the model takes {shape}{hint}"
        )
    return images.reshape(-1, *shape)


def _to_labels(source: NamedArray, class_count: int) -> Labels:
    labels = _validate_numeric(source)
    if labels.shape[1:] == (class_count,) and _is_one_hot(labels):
        labels = labels.argmax(axis=1)
    if labels.size != len(labels):
        raise InputError(
            f"{source.origin} has shape {labels.shape}, but must have one label per sample, "
            f"or a one-hot row of {class_count}"
        )
    labels = labels.ravel()
    invalid_indices = np.flatnonzero(
        (labels < 0) | (labels >= class_count) | (labels != labels.round())
    )
    if invalid_indices.size:
        index = invalid_indices[0]
        raise InputError(
            f"{source.origin}: sample {index} has the label {labels[index]}, but the model "
            f"has {class_count} outputs, so labels are integers from 0 to {class_count - 1}"
        )
    return labels.astype(np.int64)


def _is_one_hot(rows: NDArray[Any]) -> bool:
    return bool((np.count_nonzero(rows, axis=1) == 1).all() and (rows.max(axis=1) == 1).all())


def _validate_numeric(source: NamedArray) -> NDArray[Any]:
    origin, array = source
    if array.dtype.kind not in "biuf":
        raise InputError(f"{origin} has dtype {array.dtype}, but must hold real numbers")
    if array.size == 0 or array.ndim == 0:
        raise InputError(f"{origin} has no samples: its shape is {array.shape}")
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        sample = next(index for index, row in enumerate(array) if not np.isfinite(row).all())
        raise InputError(f"{origin}: sample {sample} contains NaN or an infinity")
    return array.view(np.uint8) if array.dtype.kind == "b" else array


def _iter_chunks(images: NDArray[Any]) -> Iterator[NDArray[Any]]:
    step = max(1, _CHUNK_VALUES // images[0].size)
    return (images[start : start + step] for start in range(0, len(images), step))
