"""The entry point `train`, and its result."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from layerprof import nn
from layerprof.base.errors import InputError
from layerprof.base.progress import Progress
from layerprof.nn.network import Array
from layerprof.nn.options import Options
from layerprof.render.graphs.graph import Graphs
from layerprof.training.config import Config, load_config
from layerprof.training.dataset import Scaling, load_samples, to_images
from layerprof.training.epochs import DivergenceError, Epoch, Trainer
from layerprof.training.files import NamedArray
from layerprof.training.printing import format_epoch, format_header
from layerprof.training.record import TrainingWriter

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False, eq=False)
class Training:
    """The result of `train`. `folder` is the run's directory, or None if nothing was written."""

    config: Config
    model: nn.Model
    scaling: Scaling
    history: list[Epoch] = field(default_factory=list)
    folder: Path | None = None

    @property
    def df(self) -> "pd.DataFrame":
        """The history, with one row per epoch."""
        import pandas as pd

        return pd.DataFrame(self.history, columns=list(Epoch._fields))

    def plot(self) -> Graphs:
        """Return the graphs of loss and accuracy."""
        # Imported here because matplotlib is slow to load, which would delay input errors.
        from layerprof.training.curves import draw_curves

        return Graphs(draw_curves(self.config, self.history) if self.history else ())

    def predict(self, images: ArrayLike) -> Array:
        """Return the model's outputs for unscaled `images`, in the format of the data set."""
        samples = to_images(NamedArray("images", np.asarray(images)), self.model.input_shape)
        batches = np.split(samples, range(self.config.batch, len(samples), self.config.batch))
        return np.concatenate(
            [self.model.predict(self.scaling.apply(batch, self.model.dtype)) for batch in batches]
        )

    def __repr__(self) -> str:
        last = format_epoch(self.history[-1], self.config.epochs) if self.history else "no epochs"
        return f"<Training {self.config.name}: {last}>"


def train(
    config: str | Path | Mapping[str, Any] | None = None,
    /,
    *,
    out: str | Path | None = ".",
    progress: bool = True,
    **keys: Any,
) -> Training:
    """Train a model, and return it with its history.

    `config` is the path of a TOML file, the name of a built-in config, or a dict, and `keys`
    override its keys. Results and graphs are written under `out`, unless it is None. `progress`
    prints a line per epoch.

    Raises InputError for an invalid config or data set, and DivergenceError if training diverges.
    """
    trainer = _create_trainer(load_config(config, keys))
    training = Training(trainer.config, trainer.model, trainer.scaling)
    writer = None
    if out is not None:
        writer = TrainingWriter(Path(out).expanduser(), trainer.config, trainer.scaling)
        training.folder = writer.directory

    def print_line(line: str) -> None:
        if progress:
            print(line, flush=True)

    diverged = False
    try:
        print_line(format_header(trainer))
        for number in range(1, trainer.config.epochs + 1):
            with Progress(len(trainer.train.labels), progress and sys.stderr.isatty()) as bar:
                bar.set_status(f"epoch {number}")
                epoch = trainer.run_epoch(number, bar.advance)
            training.history.append(epoch)
            if writer:
                writer.add_row(epoch)
            print_line(format_epoch(epoch, trainer.config.epochs))
    except DivergenceError:
        diverged = True
        raise
    finally:  # an interrupted run still saves its weights and graphs
        if writer and not diverged:
            writer.save_weights(training.model.parameters())
        if writer and training.history:
            writer.save_graphs(training.plot())
            print_line(f"results: {writer.directory}\ngraphs:  {writer.plots_directory}")
    return training


def _create_trainer(config: Config) -> Trainer:
    model = nn.Model(config.model, **{name: getattr(config, name) for name in Options.model_fields})
    if not model.parameters():
        raise InputError("the model has no weights to learn; add a conv or an fc layer")
    return Trainer(config, model, *load_samples(config.data, model))
