import csv
import json
from pathlib import Path

import numpy as np
import pytest

from layerprof import nn
from layerprof.base.errors import InputError, LayerprofError
from layerprof.training import train


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_history(directory):
    with (directory / "history.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_the_command_trains_and_writes_files_that_restore_the_model(config, arrays, tmp_path, cli):
    out = tmp_path / "résultats 1"
    process = cli("train", config, "--out", out)
    assert (process.returncode, process.stderr) == (0, "")
    assert "epoch 3/3" in process.stdout
    directory = out / "results/rows-training/001"
    rows = read_history(directory)
    assert [row["epoch"] for row in rows] == ["1", "2", "3"]
    assert float(rows[-1]["test_accuracy"]) == 1
    assert "test set" in (out / "plots/rows/training_loss.svg").read_text()
    assert (out / "plots/rows/training_accuracy.png").read_bytes().startswith(b"\x89PNG")

    metadata = json.loads((directory / "training.json").read_text())
    model = nn.Model(metadata["config"]["model"])
    with np.load(directory / "weights.npz") as weights:
        model.set_parameters(weights)
    inputs = (arrays["test_images"][..., None] - metadata["mean"]) / metadata["deviation"]
    loss = model.evaluate(inputs, arrays["test_labels"]).loss
    assert loss == pytest.approx(float(rows[-1]["test_loss"]))


@pytest.mark.slow
def test_a_second_run_keeps_the_first_and_a_sweep_of_the_same_name(config, arrays, tmp_path):
    sweep = [tmp_path / "results/rows/results.csv", tmp_path / "plots/rows/loss.png"]
    for path in sweep:
        path.parent.mkdir(parents=True)
        path.write_text("the sweep's")
    first = train(config, out=tmp_path, progress=False)
    first_files = read_files(first.folder)
    assert first.folder / "training_loss.png" in first_files
    without_test = {key: array for key, array in arrays.items() if "train" in key}
    second = train(config, out=tmp_path, progress=False, epochs=1, data=without_test)
    assert read_files(first.folder) == first_files
    assert [row["test_loss"] for row in read_history(second.folder)] == [""]
    assert list(read_files(sweep[0].parent)) == sweep[:1]
    assert [path.read_text() for path in sweep] == ["the sweep's"] * 2


def test_from_python(config, arrays, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path / "data")
    before = read_files(tmp_path)
    model = {"input": 12, "layers": [{"type": "fc", "outputs": 3}]}
    keys = {"model": model, "data": arrays, "learning_rate": 0.5, "out": None, "progress": False}
    result = train(**keys)
    assert np.array_equal(result.predict(arrays["train_images"]).argmax(1), arrays["train_labels"])
    assert result.df["train_loss"].tolist() == train(**keys).df["train_loss"].tolist()
    assert result.df["train_loss"].tolist() != train(**keys, seed=1).df["train_loss"].tolist()
    assert (read_files(tmp_path), capsys.readouterr().out) == (before, "")


def test_schedules(config):
    keys = {"out": None, "progress": False, "batch": 1000, "epochs": 3, "learning_rate": 0.04}
    assert train(config, **keys).df["learning_rate"].tolist() == pytest.approx([0.04, 0.03, 0.01])
    assert set(train(config, **keys, schedule="constant").df["learning_rate"]) == {0.04}


def test_means_count_every_sample_of_a_short_last_batch(config, arrays):
    result = train(config, out=None, progress=False, epochs=1, batch=33, learning_rate=0)
    inputs = result.scaling.apply(arrays["train_images"][..., None], result.model.dtype)
    loss, outputs = result.model.evaluate(inputs, arrays["train_labels"])
    assert result.history[0].train_loss == pytest.approx(loss)
    assert result.history[0].train_accuracy == np.mean(outputs.argmax(1) == arrays["train_labels"])


def test_paths_are_relative_to_the_config_directory(config, tmp_path):
    (tmp_path / "net.toml").write_text('input = [12]\nlayers = [{ type = "fc", outputs = 3 }]')
    config.write_text(
        'model = "net.toml"\n[data]\ntrain_images = "data/train-images-idx3-ubyte"\n'
        'train_labels = "data/train-labels-idx1-ubyte"'
    )
    assert train(config, out=None, progress=False, epochs=1).model.config.name == "net"


@pytest.mark.slow
def test_an_interrupted_run_keeps_its_epochs_and_weights(config, tmp_path, monkeypatch):
    real_step, steps = nn.Model.train_step, iter(range(10))

    def step(*arguments):
        if next(steps, None) is None:
            raise KeyboardInterrupt
        return real_step(*arguments)

    monkeypatch.setattr(nn.Model, "train_step", step)
    with pytest.raises(KeyboardInterrupt):
        train(config, out=tmp_path, progress=False)
    directory = tmp_path / "results/rows-training/001"
    assert len(read_history(directory)) == 1
    assert (directory / "weights.npz").exists()


def test_divergence_is_an_error_that_leaves_no_weights(config, tmp_path):
    with pytest.raises(LayerprofError, match=r"diverged in epoch 1.*Lower learning_rate") as caught:
        train(config, out=tmp_path, progress=False, learning_rate=1000)
    assert caught.value.exit_status == 1
    assert not list(tmp_path.rglob("*.npz"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"epoch": 2}, "did you mean epochs"),
        ({"batch": 0}, "batch = 0"),
        ({"name": "../up"}, "no slash"),
        ({"impl": "fast"}, "impl = 'fast'"),
        ({"data": 5}, "data = 5"),
        ({"model": {"input": 12, "layers": [{"type": "relu"}]}}, "no weights"),
        ({"model": {"input": 12, "layers": [{"type": "fc", "outputs": 1}]}}, "each class"),
    ],
)
def test_bad_configs(config, keys, message):
    with pytest.raises(InputError, match=message):
        train(config, out=None, **keys)


def test_an_output_directory_that_cannot_be_created(config):
    with pytest.raises(InputError, match="cannot be created"):
        train(config, out=config)


@pytest.mark.slow
def test_bad_input_exits_with_2(config, files, cli):
    files["train_images"].write_bytes(files["train_images"].read_bytes()[:-1])
    result = cli("train", config)
    assert result.returncode == 2
    assert "train-images-idx3-ubyte is truncated" in result.stderr


@pytest.mark.slow
@pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").is_dir(), reason="needs dataset-fashion-mnist"
)
def test_the_builtin_config_passes_88_percent_in_two_epochs():
    result = train("lenet-fashion", out=None, progress=False, epochs=2, threads=1)
    assert result.history[-1].test_accuracy >= 0.88
