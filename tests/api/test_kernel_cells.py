"""The %%kernel magic, called without a notebook."""

import re
from pathlib import Path

import pytest

from layerprof import InputError
from layerprof.api import notebook

from ..toolchain.kernel_sources import CORRECT_BODY, write_kernel

pytestmark = pytest.mark.usefixtures("in_tmp_path")

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(autouse=True)
def _no_cells(monkeypatch):
    monkeypatch.setattr(notebook.KERNELS, "defined", {})


def run_kernel_cell(epilogue=""):
    return notebook.run_cell(
        "fc calc_grads mine", f"void calc_grads(auto& layer) {{{CORRECT_BODY}{epilogue}}}"
    )


@pytest.mark.slow
def test_a_sweep_measures_the_latest_edit_and_never_an_earlier_one(points):
    assert "impl=['mine']" in run_kernel_cell()
    assert points(impl="mine")[0]["status"] == "ok"

    run_kernel_cell('layer.grads_out[0] += layer.params.number("error", 0);')
    rows = points(impl="mine", params={"error": [0, 1]})
    assert [row["status"] for row in rows] == ["ok", "wrong"]

    line = CORRECT_BODY.count("\n") + 2  # line 1 is the %%kernel line
    with pytest.raises(InputError, match=rf"\nmine.cpp:{line}:\d+: error: .*oops"):
        run_kernel_cell("oops;")
    with pytest.raises(InputError, match="impl = 'mine' is not valid"):
        points(impl="mine")


@pytest.mark.slow
def test_a_cell_may_be_a_complete_file_and_a_listed_file_takes_precedence(points):
    notebook.run_cell("", write_kernel("wrong.cpp", "layer.grads_out.clear();").read_text())
    Path("wrong.cpp").unlink()
    assert points(impl="mine")[0]["status"] == "wrong"
    assert points(impl="mine", kernels=write_kernel("correct.cpp"))[0]["status"] == "ok"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mine", "write `%%kernel LAYER_TYPE FUNCTION NAME`"),
        ("fc activate mine", "must define `void activate"),
        ("fc calc_grads mine -o out", "-o is not an option"),
    ],
)
def test_a_bad_first_line_is_rejected(line, message):
    with pytest.raises(InputError, match=message):
        notebook.run_cell(line, "void calc_grads(auto& layer) {}")


@pytest.mark.parametrize(
    ("page", "params"), [("kernels.md", {"chunk": 7}), ("api.md", {"schedule": "guided"})]
)
@pytest.mark.slow
def test_the_kernel_in_the_docs_is_correct(page, params, points):
    text = (DOCS / page).read_text("utf-8")
    line, body = re.search(r"```cpp\n(?:%%kernel(.*?)\n)?(.*?)```", text, re.DOTALL).groups("")
    notebook.run_cell(line, body)
    model = {"input": [100], "layers": [{"type": "relu"}]}
    (row,) = points(model=model, function="activate", impl="mine", params=params, threads=2)
    assert row["status"] == "ok"
