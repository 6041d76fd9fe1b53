"""Finds and reads the four arrays of a data set, in a directory of IDX files or an .npz file."""

import contextlib
import os
import re
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from layerprof.base.errors import InputError, format_choices
from layerprof.base.machine import read_available_memory
from layerprof.training.config import Data
from layerprof.training.idx import read_idx

# The naming conventions of MNIST and its derivatives, Keras and MedMNIST.
_NAME_PATTERNS = {
    "train_images": r".*train[-_]images([-.]idx\d.*)?|x_train|train_x",
    "train_labels": r".*train[-_]labels([-.]idx\d.*)?|y_train|train_y",
    "test_images": r".*(t10k|test)[-_]images([-.]idx\d.*)?|x_test|test_x",
    "test_labels": r".*(t10k|test)[-_]labels([-.]idx\d.*)?|y_test|test_y",
}
_NAMING_HINT = f"Specify the names in the [data] table, with the keys {', '.join(_NAME_PATTERNS)}."
_DEBIAN_DIRECTORY = Path("/usr/share/datasets")


class NamedArray(NamedTuple):
    origin: str  # identifies the array in error messages
    array: NDArray[Any]


def read_arrays(data: Data) -> dict[str, NamedArray]:
    """Return the arrays by their keys in the [data] table. Both test arrays may be absent."""
    source = _open_source(Path(os.path.expanduser(data.path or ".")))  # noqa: PTH111 (Path's raises)
    members = {key: getattr(data, key) for key in _NAME_PATTERNS}
    # A partial list of names is not completed, because a directory may contain a second data set.
    detects_names = data.path is not None and all(member is None for member in members.values())
    if detects_names:
        members = {key: _find_array_name(key, source) for key in members}
    has_test = members["test_images"] is not None or members["test_labels"] is not None
    for key, member in members.items():
        if member is None and (has_test or key.startswith("train")):
            if not detects_names:
                raise InputError(f"data.{key} is missing")
            listing = ", ".join(sorted(source.names)[:12]) or "nothing"
            raise InputError(
                f"{source.path} has no {key} with a standard name; it contains {listing}. "
                f"{_NAMING_HINT}"
            )
    return {
        key: source.read(member) if isinstance(member, str) else NamedArray(f"data.{key}", member)
        for key, member in members.items()
        if member is not None
    }


class _Directory:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def names(self) -> Collection[str]:
        files = {file.name for file in self.path.iterdir() if file.is_file()}
        # Exclude hidden files, and any .gz file whose decompressed copy is also present.
        hidden = {name for name in files if name.startswith(".") or ":" in name}
        return files - hidden - {f"{name}.gz" for name in files}

    def read(self, name: str) -> NamedArray:
        path = self.path / os.path.expanduser(name)  # noqa: PTH111
        return NamedArray(str(path), read_idx(path, _get_byte_limit()))


class _Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        with (
            self._translate_errors("it is truncated or not an .npz file"),
            zipfile.ZipFile(path) as archive,
        ):
            self._members = {m.filename.removesuffix(".npy"): m for m in archive.infolist()}
        self.names: Collection[str] = self._members.keys()

    def read(self, name: str) -> NamedArray:
        if name not in self.names:
            raise InputError(f"{self.path} has no array {name!r}{format_choices(name, self.names)}")
        origin, member = f"{name} in {self.path}", self._members[name]
        if member.file_size > _get_byte_limit():
            raise InputError(
                f"{origin} has {member.file_size:,} bytes, "
                f"but the memory limit is {_get_byte_limit():,}"
            )
        with (
            self._translate_errors(f"{name} is corrupt or not a numeric array"),
            zipfile.ZipFile(self.path) as archive,
            archive.open(member) as file,
        ):
            array = np.lib.format.read_array(file, allow_pickle=False)
            if file.read(1):
                raise ValueError("the data is longer than its header declares")
        return NamedArray(origin, array)

    @contextlib.contextmanager
    def _translate_errors(self, cause: str) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise InputError(f"{self.path} cannot be read: {error.strerror}") from None
        except Exception as error:  # zipfile, zlib and NumPy raise many exception types
            raise InputError(f"{self.path} cannot be read: {cause} ({error})") from None


def _open_source(path: Path) -> _Directory | _Archive:
    if path.is_dir():
        return _Directory(path)
    if not path.exists():
        remedy = f"; on Debian or Ubuntu, run `sudo apt install dataset-{path.name}`"
        raise InputError(
            f"the data {path} does not exist{remedy if path.parent == _DEBIAN_DIRECTORY else ''}"
        )
    if "ubyte" in path.name:
        raise InputError(
            f"{path} is a single IDX file; pass the directory that contains the images and labels"
        )
    return _Archive(path)


def _find_array_name(key: str, source: _Directory | _Archive) -> str | None:
    matches = sorted(name for name in source.names if re.fullmatch(_NAME_PATTERNS[key], name, re.I))
    if len(matches) > 1:
        raise InputError(f"{source.path} contains {' and '.join(matches)}. {_NAMING_HINT}")
    return matches[0] if matches else None


def _get_byte_limit() -> int:
    """Return the maximum size of one array, which leaves memory for the next and for the model."""
    return read_available_memory() // 2
