"""layerprof and PyTorch, which bundles its own OpenMP runtime, in one process."""

import subprocess
import sys

import pytest

pytest.importorskip("torch")

pytestmark = pytest.mark.slow

USE_BOTH = """
import numpy as np, layerprof
torch.set_num_threads(2)
a = torch.ones(600, 600)
measurement = layerprof.measure(lambda: a @ a, repeat=20)
assert measurement.value[0, 0] == 600
assert (measurement.threads["cpu_time"] > 0.1 * measurement.cpu_time).sum() >= 2

inputs = np.ones((4, 512))
one, two = (nn.Fc(512, 512, threads=threads, seed=1).activate(inputs) for threads in (1, 2))
assert np.allclose(one, two)
assert torch.get_num_threads() == 2

model = {"input": [64], "layers": [{"type": "fc", "outputs": 64}]}
results = layerprof.run(model=model, impl="i", threads=2, counters="time", budget=0.01)
assert results.df[["status", "team_size"]].values.tolist() == [["ok", 2]]
assert (a @ a)[0, 0] == 600
"""


@pytest.mark.parametrize(
    "imports", ["import torch; from layerprof import nn", "from layerprof import nn; import torch"]
)
def test_either_may_be_imported_first(imports, tmp_path):
    subprocess.run(
        [sys.executable, "-c", imports + USE_BOTH], cwd=tmp_path, check=True, timeout=300
    )
