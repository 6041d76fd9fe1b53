"""The example notebooks run from top to bottom, on a small layer."""

from pathlib import Path

import nbformat
import pytest

import layerprof

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[3] / "examples"
SMALL = {
    "model": {"input": [203], "layers": [{"type": "fc", "outputs": 21}]},
    "layer": 0,
    "budget": 0.01,
}


@pytest.fixture
def execute(make_client):
    """A function that returns all cell outputs. `overrides` runs after the parameters cell."""

    def run(name, overrides):
        cells = []
        for cell in nbformat.read(EXAMPLES / f"{name}.ipynb", 4).cells:
            assert not cell.get("outputs")
            cells += [cell, overrides] if "parameters" in cell.metadata.get("tags", ()) else [cell]
        notebook = make_client(cells).execute()
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
        assert [output.text for output in outputs if output.get("name") == "stderr"] == []
        return [output.data for output in outputs if "data" in output]

    return run


def test_the_lab_notebook(execute):
    outputs = execute("lab", f"changes = {SMALL | {'threads': [1, 4]}}")
    pages = [data["text/html"] for data in outputs if "text/html" in data]
    assert any("<table" in page and '<img src="data:image/png' in page for page in pages)
    assert any("ET" in page and "= IC" in page for page in pages)
    assert sum("image/png" in data for data in outputs) >= 5
    assert layerprof.load("results/lab").df["status"].tolist() == 12 * ["ok"]


def test_the_tuning_notebook(execute):
    outputs = execute("tuning", f"problem |= {SMALL | {'threads': 2}}")
    assert any("blocks is fastest with block = " in data["text/plain"] for data in outputs)
    assert any("-byte vectors" in data["text/plain"] for data in outputs)
    for name, points in {"start": 2, "rows": 2, "blocks": 6, "final": 3}.items():
        df = layerprof.load(f"results/{name}").df
        assert df[["status", "race_check"]].values.tolist() == points * [["ok", "passed"]]
