import re
from pathlib import Path

import numpy as np
import pytest

DOCS = Path(__file__).parents[2] / "docs"


def run_first_example(page):
    names = {}
    text = (DOCS / page).read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names)
    return names


def test_the_example_of_layers():
    names = run_first_example("nn.md")
    assert names["by_x"].shape == (4, 256)
    assert names["loss"] == pytest.approx(np.log(10), abs=0.2)


@pytest.mark.slow
def test_the_example_of_training():
    names = run_first_example("training.md")
    assert np.mean(names["classes"] == names["labels"]) > 0.95
