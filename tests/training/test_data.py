"""Each supported form of a data set trains identically, and invalid ones give a clear error."""

import gzip
import re
import shutil

import numpy as np
import pytest

from layerprof.base.errors import InputError
from layerprof.training import train
from layerprof.training.dataset import Scaling

KERAS = {
    "train_images": "x_train",
    "train_labels": "y_train",
    "test_images": "x_test",
    "test_labels": "y_test",
}


def train_and_get_losses(config, **keys):
    epoch = train(config, out=None, progress=False, epochs=1, **keys).history[0]
    return epoch.train_loss, epoch.test_loss


def get_input_error(config, **keys):
    with pytest.raises(InputError) as caught:
        train(config, out=config.parent / "out", progress=False, **keys)
    assert not (config.parent / "out").exists()
    return str(caught.value)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_by_standard_or_explicit_names(config, arrays, tmp_path, save):
    path, expected = tmp_path / "set.npz", train_and_get_losses(config)
    save(path, **arrays)
    assert train_and_get_losses(config, data=path) == expected
    save(path, **{KERAS[key]: array for key, array in arrays.items()})
    assert train_and_get_losses(config, data=path) == expected
    save(path, *arrays.values())
    assert "it contains arr_0, arr_1" in get_input_error(config, data=path)
    names = {key: f"arr_{index}" for index, key in enumerate(arrays)}
    assert train_and_get_losses(config, data={"path": path, **names}) == expected


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("images", lambda images: images[..., None]),
        ("images", lambda images: images[:, None]),
        ("images", lambda images: images.reshape(len(images), -1)),
        ("images", lambda images: images / 255),
        ("images", lambda images: images.astype(">i2") - 128),
        ("images", lambda images: np.asfortranarray(images, "f2")),
        ("labels", lambda labels: labels[:, None]),
        ("labels", lambda labels: labels.astype(float)),
        ("labels", lambda labels: labels.tolist()),
        ("labels", lambda labels: np.eye(3, dtype=bool)[labels]),
    ],
)
def test_other_forms_of_the_same_data(config, arrays, kind, change):
    changed = {key: change(array) if kind in key else array for key, array in arrays.items()}
    assert train_and_get_losses(config, data=changed) == pytest.approx(
        train_and_get_losses(config), rel=1e-9
    )


def test_file_names_and_compression_as_downloaded(config, files):
    expected, directory = train_and_get_losses(config), files["train_images"].parent
    files["train_images"].rename(directory / "Train-Images.idx3-ubyte")
    files["train_labels"].rename(directory / "emnist-digits-train-labels-idx1-ubyte.gz")  # not gzip
    unpacked = gzip.decompress(files["test_images"].read_bytes())
    files["test_images"].with_suffix("").write_bytes(unpacked)
    (directory / "._t10k-labels-idx1-ubyte.gz").touch()
    assert train_and_get_losses(config) == expected


def test_two_data_sets_in_a_directory_are_never_mixed(config, files):
    directory = files["train_images"].parent
    shutil.copy(files["train_images"], directory / "other-train-images-idx3-ubyte")
    assert "other-train-images-idx3-ubyte and train-images" in get_input_error(config)
    names = {key: files[key].name for key in ("train_images", "train_labels")}
    assert train_and_get_losses(config, data={"path": directory, **names})[1] is None


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("train_labels", lambda a: a[:-1], "has 100 samples, but data.train_labels has 99 labels"),
        ("test_labels", lambda a: np.append(a[1:], 3), "sample 29 has the label 3"),
        ("train_labels", lambda a: a - 1.0, "label -1.0"),
        ("train_labels", lambda a: a / 2, "label 0.5"),
        ("train_labels", lambda a: a.astype(str), "must hold real numbers"),
        ("train_labels", lambda a: np.ones((100, 3)), "one label per sample"),
        ("test_labels", lambda a: None, "data.test_labels is missing"),
        ("train_images", lambda a: a.transpose(0, 2, 1), "(4, 3), but the model takes (3, 4, 1)"),
        ("train_images", lambda a: a[:, 0, 0], "not the array of labels"),
        ("train_images", lambda a: np.where(a > 0, a, np.nan), "contains NaN"),
        ("test_images", lambda a: a[:0], "has no samples"),
    ],
)
def test_mismatched_arrays(config, arrays, key, change, message):
    assert message in get_input_error(config, data=arrays | {key: change(arrays[key])})


def test_missing_and_misplaced_files(config, files):
    assert "pass the directory" in get_input_error(config, data=files["train_images"])
    assert "apt install dataset-none" in get_input_error(config, data="/usr/share/datasets/none")
    assert "not an .npz file" in get_input_error(config, data=config)
    files["test_labels"].unlink()
    assert "has no test_labels" in get_input_error(config)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: content[:900], "truncated"),
        (lambda content: content[:500] + b"\xff\xff" + content[502:], "train_images is corrupt"),
        (
            lambda content: content.replace(
                b"(100, 3, 4), }" + b" " * 9, b"(100000000000, 3, 4), }"
            ),
            "corrupt",
        ),
    ],
)
def test_corrupt_npz(config, arrays, tmp_path, corrupt, message):
    path = tmp_path / "set.npz"
    np.savez(path, **arrays)
    path.write_bytes(corrupt(path.read_bytes()))
    assert re.search(rf"set\.npz cannot be read: .*{message}", get_input_error(config, data=path))


def test_pickled_arrays_are_not_loaded(config, arrays, tmp_path):
    np.savez(tmp_path / "set.npz", **arrays | {"train_labels": np.array([{}] * 100)})
    assert "not a numeric array" in get_input_error(config, data=tmp_path / "set.npz")


def test_standardizing():
    images = np.random.default_rng(0).integers(256, size=(700, 200), dtype="u1")
    scaled = Scaling.from_images(images).apply(images, np.dtype("f4"))
    assert (scaled.dtype, scaled.mean(), scaled.std()) == (
        np.float32,
        pytest.approx(0, abs=1e-5),
        pytest.approx(1, abs=1e-5),
    )
    assert Scaling.from_images(np.full((3, 2), 7)) == Scaling(7, 1)
