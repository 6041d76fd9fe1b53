import gzip

import numpy as np
import pytest

IDX_TYPES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}
FILES = {
    "train_images": "train-images-idx3-ubyte",
    "train_labels": "train-labels-idx1-ubyte",
    "test_images": "t10k-images-idx3-ubyte",
    "test_labels": "t10k-labels-idx1-ubyte",
}
CONFIG = """
data = "data"
epochs = 3
batch = 16
threads = 1
learning_rate = 0.05

[model]
input = [4, 3, 1]
loss = "cross_entropy"
layers = [
  { type = "conv", filters = 4, size = 2 },
  { type = "relu" },
  { type = "fc", outputs = 3, activation = "none" },
]
"""


@pytest.fixture(scope="session")
def idx_bytes():
    def encode(array):
        header = bytes([0, 0, IDX_TYPES[array.dtype.str[1:]], array.ndim])
        body = array.astype(array.dtype.newbyteorder(">")).tobytes()
        return header + np.array(array.shape, ">u4").tobytes() + body

    return encode


@pytest.fixture
def arrays():
    """Images of 3 rows by 4 columns, whose label is the index of the bright row."""
    rng, data = np.random.default_rng(0), {}
    for split, count in (("train", 100), ("test", 30)):
        labels = rng.integers(3, size=count, dtype="u1")
        images = rng.integers(100, size=(count, 3, 4), dtype="u1")
        images[range(count), labels] += 150
        data |= {f"{split}_images": images, f"{split}_labels": labels}
    return data


@pytest.fixture
def files(tmp_path, arrays, idx_bytes):
    """The arrays as MNIST's four files, with the test set compressed by gzip."""
    (tmp_path / "data").mkdir()
    paths = {}
    for key, name in FILES.items():
        is_gzip, content = key.startswith("test"), idx_bytes(arrays[key])
        paths[key] = tmp_path / "data" / (name + ".gz" * is_gzip)
        paths[key].write_bytes(gzip.compress(content) if is_gzip else content)
    return paths


@pytest.fixture
def config(tmp_path, files):
    (tmp_path / "rows.toml").write_text(CONFIG)
    return tmp_path / "rows.toml"
