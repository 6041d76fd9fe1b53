"""The schema of a training config: a model's options, plus the data set and the schedule."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, PlainSerializer

from layerprof.config.files import locate_config, read_toml
from layerprof.config.model import ModelKey
from layerprof.config.schema import Count, DirectoryName, Integer, Table, to_list, validate
from layerprof.nn.options import Options

MAX_EPOCHS = 100_000


def _parse_array_source(value: Any) -> Any:
    if value is None or isinstance(value, str | Path):
        return value and str(value)
    return np.asarray(value)


def _serialize_array_source(source: Any) -> Any:
    return f"an array of shape {source.shape}" if isinstance(source, np.ndarray) else source


# A file name in a directory, an array name in an .npz file, or, from Python, the array itself.
ArraySource = Annotated[
    str | np.ndarray | None,
    BeforeValidator(_parse_array_source),
    PlainSerializer(_serialize_array_source),
]


class Data(Table):
    """The [data] table."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    path: Path | None = None
    train_images: ArraySource = None
    train_labels: ArraySource = None
    test_images: ArraySource = None
    test_labels: ArraySource = None


def _to_data_table(value: Any) -> Any:
    return {"path": value} if isinstance(value, str | Path) else value


class Config(Options):
    """A validated training config. docs/training.md describes its keys."""

    name: DirectoryName = "training"
    model: ModelKey
    data: Annotated[Data, BeforeValidator(_to_data_table)]
    epochs: Annotated[Integer, Field(ge=1, le=MAX_EPOCHS)] = 10
    batch: Count = 64
    schedule: Literal["cosine", "constant"] = "cosine"
    standardize: bool = True


def load_config(
    source: str | Path | Mapping[str, Any] | None, overrides: Mapping[str, Any]
) -> Config:
    """Load `source`, a path, a built-in config's name or a dict, and apply `overrides` to it."""
    path = locate_config(source, "train") if isinstance(source, str | Path) else None
    table = {**(_read_config_file(path) if path else source or {}), **overrides}  # type: ignore[dict-item]
    if isinstance(table.get("model"), Path):
        table["model"] = str(table["model"])
    return validate(Config, table, path if path and not overrides else "")


def _read_config_file(path: Path) -> dict[str, Any]:
    """Read a config file, resolving its relative paths against the file's directory."""
    table = {"name": path.stem, **read_toml(path)}
    model, data = table.get("model"), _to_data_table(table.get("data"))
    if isinstance(model, str) and (path.parent / model).is_file():
        table["model"] = str(path.parent / model)
    if isinstance(data, dict) and isinstance(directory := data.get("path", "."), str):
        base_directory = Path() if directory.startswith("~") else path.parent
        table["data"] = {**data, "path": str(base_directory / directory)}
    if "kernels" in table:
        files = to_list(table["kernels"])
        table["kernels"] = [
            path.parent / Path(f).expanduser() if isinstance(f, str) else f for f in files
        ]
    return table
