"""A DataFrame instead of a file."""

from pathlib import Path

import pandas as pd
import pytest

import layerprof

FRAME = pd.DataFrame({"impl": ["a", "a"], "omp_threads": [1, 2], "ET": [0.3, 0.2]})


def test_a_users_frame_gets_the_derived_columns():
    for frame in (FRAME, FRAME.set_index(["impl", "omp_threads"])):
        assert layerprof.load(frame).df["speedup"].tolist() == pytest.approx([1, 1.5])
    assert list(FRAME.columns) == ["impl", "omp_threads", "ET"]


def test_some_rows_of_a_run_load_again():
    df = layerprof.load(Path(__file__).parents[1] / "data" / "format-2").df
    subset = df[df["impl"] == "baseline"]
    columns = ["point", "omp_threads", "ET", "status"]
    assert layerprof.load(subset).df[columns].values.tolist() == subset[columns].values.tolist()


@pytest.mark.parametrize(
    ("frame", "cause"),
    [(FRAME.drop(columns="impl"), "no column impl"), (FRAME.assign(ET="soon"), "DataFrame.*soon")],
)
def test_a_bad_frame_is_rejected(frame, cause):
    with pytest.raises(layerprof.InputError, match=cause):
        layerprof.load(frame)
