"""The summary of a PyTorch model, from synthetic times."""

import pandas as pd
import pytest

import layerprof
from layerprof.analysis.explain.model import summarize_model
from layerprof.render.graphs import model, selection

# layer, function, impl, threads, seconds
TIMES = [
    (None, "activate", "torch", 2, 5),
    (None, "backward", "torch", 2, 15),
    (0, "activate", "torch", 1, 2),
    (0, "activate", "torch", 2, 1),
    (0, "activate", "tuned", 2, 0.995),  # not significantly faster
    (0, "calc_grads", "torch", 1, 4),
    (0, "calc_grads", "torch", 2, 3),
    (0, "calc_grads", "tuned", 2, 2),
    (0, "calc_grads", "user", 2, 1),
    (1, "activate", "torch", 2, 1),
    (1, "backward", "torch", 2, 3),
]


def make_results(times):
    df = pd.DataFrame(times, columns=["layer", "function", "impl", "omp_threads", "ET"])
    df = df.assign(ET_low=0.99 * df["ET"], ET_high=1.01 * df["ET"], oversubscribed=False)
    df = df.assign(flops=50, bytes=1, peak_flops=100, peak_bandwidth=100, subject="torch")
    results = layerprof.load(df.astype({"layer": "Int64"}))

    def make_layer(names, backward):
        return {"names": names, "type": "T", "shapes": "2 → 2", "functions": ["activate", backward]}

    layers = [make_layer(["a", "b", "c"], "calc_grads"), make_layer(["$d$"], "backward")]
    results.run["config"] = {
        "layer": ["all"],
        "function": ["activate", "calc_grads", "fix_weights"],
        "module": {"whole": make_layer([""], "backward"), "layers": layers, "left_out": []},
    }
    return results


def test_fractions_include_every_call_and_the_gain_excludes_uncovered_time():
    results = make_results(TIMES)
    first, second = results.layers.to_dict("records")
    assert (first["share"], second["share"], first["speedup"]) == (0.75, 0.25, 1.5)
    assert (first["roof"], first["share_of_roof"]) == ("compute", 0.25)
    assert (first["best"], first["best_time"], second["best"]) == (("user",), 6, ())
    assert "do not cover 20% of it" in repr(results)
    assert f"an estimated {20 / 14:.2f}×" in repr(results)
    (spec,) = model.plan_model_graph(results)
    assert "user 2×".encode() in selection.render_graph(spec).svg


def test_a_layer_with_a_missing_time_has_no_fraction():
    results = make_results(TIMES[:-1])
    assert results.layers["share"].tolist() == pytest.approx([1, float("nan")], nan_ok=True)
    assert [layer.name for layer in summarize_model(results).untimed_layers] == ["$d$"]
    assert "a time is missing: $d$" in repr(results)
