"""Writes the files of a training run. Each run has a new directory, so none is overwritten."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from layerprof.base.errors import InputError
from layerprof.base.files import make_directory, replace_atomically
from layerprof.render.graphs.graph import Graph
from layerprof.store.cells import to_cell
from layerprof.training.config import Config
from layerprof.training.dataset import Scaling
from layerprof.training.epochs import Epoch

FORMAT = 1


class TrainingWriter:
    """Creates the run's directories under `output_directory`, and writes its files."""

    def __init__(self, output_directory: Path, config: Config, scaling: Scaling) -> None:
        self.plots_directory = output_directory / "plots" / config.name
        try:
            self.plots_directory.mkdir(parents=True, exist_ok=True)
            # results/NAME is not used, because it belongs to a sweep of the same name.
            self.directory = _create_run_directory(
                output_directory / "results" / f"{config.name}-training"
            )
        except OSError as error:
            raise InputError(f"{error.filename} cannot be created: {error.strerror}") from None
        make_directory(self.plots_directory)  # an existing directory may be read-only
        metadata = {"format": FORMAT, "config": config.model_dump(mode="json"), **asdict(scaling)}
        (self.directory / "training.json").write_text(
            json.dumps(metadata, indent=2), encoding="utf-8"
        )
        self.add_row(Epoch._fields)

    def add_row(self, values: Iterable[object]) -> None:
        """Append a row to history.csv."""
        with (self.directory / "history.csv").open("a", encoding="utf-8") as file:
            print(*map(to_cell, values), sep=",", file=file)

    def save_weights(self, parameters: Mapping[str, Any]) -> None:
        """Replace weights.npz atomically."""
        with replace_atomically(self.directory / "weights.npz") as temporary_path:
            np.savez(temporary_path, **parameters)

    def save_graphs(self, graphs: Sequence[Graph]) -> None:
        """Save `graphs` in both the run's directory and the plots directory."""
        for graph, directory in itertools.product(graphs, (self.directory, self.plots_directory)):
            graph.save(directory)


def _create_run_directory(parent: Path) -> Path:
    """Create and return the next numbered subdirectory of `parent`."""
    parent.mkdir(parents=True, exist_ok=True)
    existing_numbers = [int(path.name) for path in parent.iterdir() if path.name.isdecimal()]
    number = max(existing_numbers, default=0) + 1
    while True:
        try:
            (directory := parent / f"{number:03}").mkdir()
        except FileExistsError:  # a concurrent run has created it
            number += 1
        else:
            return directory
