"""`layerprof trace` and `layerprof.trace`: their table, pictures and options."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from PIL import Image

import layerprof
from layerprof.config.trace import parse_window
from layerprof.render.trace.accesses import HIT_MISS_COLORS
from layerprof.render.trace.addresses import AddressAxis

SMALL_CONFIG = {
    "name": "small",
    "model": {"input": [512], "layers": [{"type": "fc", "outputs": 64}]},
    "impl": "n",
    "threads": 4,
    "cache": {"l1": {"size": "8 KiB"}},
}
RACY_TOML = f"""
kernels = [{json.dumps(str(Path(__file__).with_name("fc_kernels.cpp")))}]
model = {{ input = [64], layers = [{{ type = "fc", outputs = 32 }}] }}
"""


def run_trace(out, **keys):
    return layerprof.trace(SMALL_CONFIG, out=out, progress=False, **keys)


def compute_color_fraction(graph, color):
    """Return the fraction of the pixels of `graph` that have `color`."""
    pixels = np.asarray(Image.open(io.BytesIO(graph.png)))
    return (pixels == np.round(255 * np.array(to_rgb(color)))).all(axis=2).mean()


@pytest.mark.slow
def test_the_command_writes_its_table_and_pictures_and_exits_1_on_a_race(cli, tmp_path):
    (tmp_path / "racy.toml").write_text(RACY_TOML)
    process = cli("trace", "racy.toml", "--impl", "b,racy_nn", "--threads", "2", "--out", "é t")
    assert process.returncode == 1, process.stderr
    assert "RACE (racy_nn on 2 threads): race on grads_out" in process.stdout
    assert "working set" in process.stdout
    assert "simulated" in process.stdout
    df = pd.read_csv(tmp_path / "é t/results/racy/trace.csv")
    assert dict(zip(df["impl"], df["status"], strict=True)) == {"b": "ok", "racy_nn": "wrong"}
    weights = df[(df["impl"] == "b") & (df["tensor"] == "weights")]
    assert weights[["thread", "bytes_touched", "bytes_read"]].values.tolist() == [
        [thread, 8 * 64 * 32, 2 * 8 * 64 * 32] for thread in (0, 1)
    ]
    for parent in ("plots", "results"):
        pictures = {path.stem for path in (tmp_path / "é t" / parent).glob("racy/memory/*.png")}
        assert pictures == {"accesses_b_2_threads", "accesses_racy_nn_2_threads", "miss_rate"}


@pytest.mark.slow
def test_counts_do_not_depend_on_the_picture_options(tmp_path):
    by_thread = run_trace(tmp_path / "a")
    by_miss = run_trace(tmp_path / "b", window="10k:30k", color="miss")
    assert not by_thread.failed
    pd.testing.assert_frame_equal(by_thread.df, by_miss.df)
    miss_color = HIT_MISS_COLORS["L1 miss"]
    assert compute_color_fraction(by_miss.pictures[0], miss_color) > 0.01
    assert compute_color_fraction(by_thread.pictures[0], miss_color) == 0
    assert b"thread 3" in by_thread.pictures[0].svg
    assert b">20 k<" in by_miss.pictures[0].svg


@pytest.mark.slow
def test_a_window_past_the_end_is_noted_in_the_picture(tmp_path):
    assert b"no close-up" in run_trace(tmp_path, window=(1e12, 2e12)).pictures[0].svg


@pytest.mark.slow
def test_only_a_sweep_of_the_same_code_includes_the_trace_in_its_report(tmp_path):
    keys = {"counters": "time", "budget": 0.01}
    layerprof.run(
        SMALL_CONFIG | keys, out=tmp_path, progress=False, impl=["b", "n"], threads=1, graphs=False
    )
    traced = run_trace(tmp_path, **keys)
    assert "accesses_n_4_threads" in traced.report.read_text()
    assert len(layerprof.load(tmp_path).trace) == len(traced.df)
    assert run_trace(tmp_path, **keys, batch=2).report is None
    assert layerprof.load(tmp_path).trace.empty


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"window": "5:2"}, "window = '5:2'"),
        ({"window": "soon"}, "50M:50.2M"),
        ({"window": (0, float("inf"))}, "window"),
        ({"window": 7}, "window"),
        ({"color": "red"}, "thread, miss"),
        ({"threads": 65}, "at most 64"),
        ({"params": {"cold": 1}}, "column of trace.csv"),
    ],
)
def test_bad_input_is_rejected_before_anything_is_written(tmp_path, keys, message):
    with pytest.raises(layerprof.InputError, match=message):
        run_trace(tmp_path, **keys)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["1500000:2000000", "1.5M:2M", " 1.5 m - 2,000 k", "1.5e6:2e6"])
def test_a_window_accepts_suffixes_separators_and_exponents(text):
    assert parse_window(text) == (1_500_000, 2_000_000)


@given(st.lists(st.tuples(st.integers(0, 2**34), st.integers(1, 300)), min_size=1, max_size=12))
def test_the_address_axis_is_monotonic_and_covers_every_offset(segments):
    offsets = np.unique(np.concatenate([start + 64 * np.arange(n) for start, n in segments]))
    axis = AddressAxis(offsets, 64)
    positions = axis.to_positions(offsets)
    assert (np.diff(positions) > 0).all()
    assert 0 <= positions[0] <= positions[-1] < axis.length
    labels = axis.format_offsets(axis.get_tick_offsets())
    assert len(set(labels)) == len(labels)
