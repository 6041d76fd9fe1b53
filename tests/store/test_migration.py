"""Results of earlier formats: names that have since become columns, and the inferred `subject`."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import layerprof
from layerprof.store.reader import read_frame, read_results
from layerprof.store.subject import Subject

from ..synthetic_results import make_point, write_run

FORMAT_1 = Path(__file__).parent.parent / "data" / "format-1"


def load_renamed_copy(directory, names):
    shutil.copytree(FORMAT_1, directory)
    for path in (*directory.glob("*.csv"), *directory.glob("*.json")):
        text = path.read_text().replace("1000 * Tmisses / TIC", "ET * tile_n")
        for old, new in names.items():
            text = text.replace(old, new)
        path.write_text(text)
    return layerprof.load(directory)


@pytest.mark.parametrize(
    ("stored_names", "loaded_names"),
    [
        (("caches", "cpu_wait"), ("caches_", "cpu_wait_")),
        (("result_check", "caches"), ("result_check_", "caches_")),
        (("caches", "caches_"), ("caches__", "caches_")),
        (("subject", "cpu_wait"), ("subject_", "cpu_wait_")),
    ],
)
def test_a_renamed_parameter_and_metric_keep_their_values(tmp_path, stored_names, loaded_names):
    user_names = ("tile_n", "misses_per_1000")
    plain = load_renamed_copy(tmp_path / "plain", {})
    clashing = load_renamed_copy(
        tmp_path / "clashing", dict(zip(user_names, stored_names, strict=True))
    )
    assert (clashing.params, list(clashing.metrics)) == ([loaded_names[0]], [loaded_names[1]])
    assert clashing.df[loaded_names[1]].notna().any()
    for table in ("df", "trace"):
        expected = getattr(plain, table).rename(
            columns=dict(zip(user_names, loaded_names, strict=True))
        )
        pd.testing.assert_frame_equal(getattr(clashing, table), expected)
    assert list(clashing.explain().of_kind("setting")[0].data["best"]) == [loaded_names[0]]


@pytest.mark.parametrize(
    ("cells", "config", "expected"),
    [
        ({}, {}, Subject.KERNEL),
        ({"isa": "cuda"}, {}, Subject.CUDA),
        ({"function": "main"}, {}, Subject.PROGRAM),
        ({"function": "call"}, {}, Subject.PYTHON),
        ({}, {"module": {"layers": []}}, Subject.TORCH),
    ],
)
def test_the_subject_is_inferred(tmp_path, cells, config, expected):
    write_run(tmp_path / "run", [make_point("a", 1, 0.5, **cells)], config=config)
    assert read_results(tmp_path / "run").subjects == {expected}


def test_the_subject_splits_no_series_and_no_baseline():
    rows = [("baseline", 1, 8, "kernel"), ("baseline", 2, 4, "torch"), ("gpu", 1, 1, "cuda")]
    df = read_frame(pd.DataFrame(rows, columns=["impl", "omp_threads", "ET", "subject"])).df
    assert list(df["subject"]) == ["kernel", "torch", "cuda"]
    assert list(df["speedup"]) == [1, 2, 1]
    assert list(df["vs_baseline"]) == [1, 2, 8]


def test_a_users_subject_column_remains_a_parameter():
    frame = pd.DataFrame({"impl": "a", "omp_threads": 1, "ET": [1, 2], "Subject": ["cat", "dog"]})
    data = read_frame(frame)
    assert (data.params, data.subjects) == (["subject_"], {Subject.KERNEL})
    assert list(data.df["subject_"]) == ["cat", "dog"]


def test_an_unknown_subject_in_format_4_is_rejected(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 4}')
    (tmp_path / "results.csv").write_text("point,impl,omp_threads,ET,subject\n0,a,1,1,cat\n")
    with pytest.raises(layerprof.InputError, match="line 2: subject = 'cat' is not one of kernel"):
        read_results(tmp_path)
