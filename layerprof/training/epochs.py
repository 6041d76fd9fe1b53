"""The training loop."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from layerprof import nn
from layerprof.base.errors import LayerprofError
from layerprof.training.config import Config
from layerprof.training.dataset import Labels, Samples, Scaling

# A loss above this multiple of the initial loss counts as divergence, before it overflows.
_DIVERGENCE_FACTOR = 1000


class DivergenceError(LayerprofError):
    """The loss or the weights have grown without bound."""


class Epoch(NamedTuple):
    """A row of history.csv. The training metrics are means over the epoch's steps."""

    epoch: int
    learning_rate: float  # at the epoch's last step
    train_loss: float
    train_accuracy: float
    test_loss: float | None
    test_accuracy: float | None
    seconds: float


class _Totals:
    def __init__(self) -> None:
        self.sample_count, self.loss_sum, self.correct_count = 0, 0.0, 0

    def add(self, score: nn.Score, labels: Labels) -> None:
        predictions = score.outputs.reshape(len(labels), -1).argmax(axis=1)
        self.sample_count += len(labels)
        self.loss_sum += score.loss * len(labels)
        self.correct_count += int(np.count_nonzero(predictions == labels))

    def compute_means(self) -> tuple[float, float]:
        return self.loss_sum / self.sample_count, self.correct_count / self.sample_count


class Trainer:
    """Trains `model` on `train` one epoch at a time, and evaluates it on `test`."""

    def __init__(self, config: Config, model: nn.Model, train: Samples, test: Samples | None):
        self.config, self.model, self.train, self.test = config, model, train, test
        self.scaling = Scaling.from_images(train.images) if config.standardize else Scaling()
        self._step_count = config.epochs * math.ceil(len(train.labels) / config.batch)
        self._step = 0
        self._rng = np.random.default_rng(config.seed)
        # This also rejects a batch that exceeds the available memory before any file is written.
        images, labels = next(train.iter_batches(config.batch))
        initial_score = model.evaluate(self.scaling.apply(images, model.dtype), labels)
        self._loss_limit = _DIVERGENCE_FACTOR * max(initial_score.loss, 1)

    def run_epoch(self, number: int, on_samples: Callable[[int], None]) -> Epoch:
        """Run epoch `number`, calling `on_samples` with the size of each completed batch."""
        start = time.perf_counter()
        train_means = self._train_epoch(number, on_samples)
        loss, accuracy = self._evaluate(number, self.test) if self.test else (None, None)
        seconds = time.perf_counter() - start
        return Epoch(number, self.model.learning_rate, *train_means, loss, accuracy, seconds)

    def _train_epoch(self, epoch: int, on_samples: Callable[[int], None]) -> tuple[float, float]:
        totals, order = _Totals(), self._rng.permutation(len(self.train.labels))
        for images, labels in self.train.iter_batches(self.config.batch, order):
            if self.config.schedule == "cosine":
                fraction = (1 + math.cos(math.pi * self._step / self._step_count)) / 2
                self.model.learning_rate = self.config.learning_rate * fraction
            score = self.model.train_step(self.scaling.apply(images, self.model.dtype), labels)
            self._step += 1
            if not score.loss < self._loss_limit:
                raise self._make_divergence_error(epoch, f"the loss is {score.loss:.3g}")
            totals.add(score, labels)
            on_samples(len(labels))
        if not all(np.isfinite(values).all() for values in self.model.parameters().values()):
            raise self._make_divergence_error(epoch, "some weights are no longer finite")
        return totals.compute_means()

    def _evaluate(self, epoch: int, samples: Samples) -> tuple[float, float]:
        totals = _Totals()
        for images, labels in samples.iter_batches(self.config.batch):
            inputs = self.scaling.apply(images, self.model.dtype)
            totals.add(self.model.evaluate(inputs, labels), labels)
        if not math.isfinite(totals.loss_sum):
            raise self._make_divergence_error(epoch, f"the test loss is {totals.loss_sum}")
        return totals.compute_means()

    def _make_divergence_error(self, epoch: int, symptom: str) -> DivergenceError:
        remedy = f"Lower learning_rate, now {self.config.learning_rate:g}"
        if not self.config.standardize:
            remedy += ", or set standardize = true"
        return DivergenceError(
            f"training diverged in epoch {epoch}, at step {self._step}: {symptom}. {remedy}."
        )
