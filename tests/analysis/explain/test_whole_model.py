"""The profile of a whole PyTorch model, from synthetic rows."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import layerprof
from layerprof.analysis.explain.whole_model.layers import LayerProfile, MeasuredLayer
from layerprof.render.graphs import selection, whole_model
from layerprof.store.rows import LayerRow, OperatorRow, ResultRow

# Name, flops, weight bytes, seconds on 1 and 2 threads, and the second thread's work.
LAYERS = [
    ("conv", 900, 1, 10, 5, 5),
    ("$head$", 10, 40, 4.5, 4, 4),
    ("pool", None, 0, 6, 6, 0),
    ("(between layers)", None, None, 1, 1, 0),
]


@pytest.fixture(scope="module")
def results():
    points = [("torch", 1, 21.5), ("torch", 2, 16), ("tuned", 2, 12), ("channels_last", 2, 15.9)]
    df = pd.DataFrame(points, columns=["impl", "omp_threads", "ET"])
    df = df.assign(ET_low=0.99 * df["ET"], ET_high=1.01 * df["ET"], team_size=df["omp_threads"])
    df = df.assign(peak_flops=100 * df["omp_threads"], peak_bandwidth=10, subject="model")
    results = layerprof.load(df.assign(function="activate", result_check="passed"))
    layers, operators = [], []
    for index, (name, flops, weight_bytes, *times, work) in enumerate(LAYERS):
        number = index if weight_bytes is not None else None
        for point, time in enumerate(times):
            key = {"point": point, "layer": number}
            interval = {"ET": time, "ET_low": 0.98 * time, "ET_high": 1.02 * time}
            amounts = {"calls": 1, "flops": flops, "weight_bytes": weight_bytes}
            layers.append(LayerRow(**key, name=name, **interval, **amounts))
            for thread in range(point + 1):
                counts = {"IC": 100 / (1 + thread), "misses": 3, "cycles": 2 * time}
                operators.append(
                    OperatorRow(**key, thread=thread, serial_time=time - work, **counts)
                )
    results.layer_times = pd.DataFrame([row.to_dict() for row in layers])
    results.operators = pd.DataFrame([row.to_dict() for row in operators])
    return results


def test_layers_are_ranked_by_lost_time_and_have_causes(results):
    layers = results.layers
    assert layers["name"].tolist() == ["pool", "$head$", "(between layers)", "conv"]
    assert layers["lost_time"].tolist() == [3, 1.75, 0.5, 0]
    assert layers["cause"].tolist() == ["serial", "memory-bound", "serial", "compute-bound"]
    assert layers["share"].sum() == pytest.approx(1)
    assert layers.loc[0, ["lost_time_low", "lost_time_high"]].tolist() == pytest.approx(
        [2.82, 3.18]
    )
    assert layers["share_of_roof"].dropna().tolist() == pytest.approx([1, 0.9])


def test_a_roof_that_a_layer_exceeds_is_not_its_roof(results, monkeypatch):
    cached = results.layer_times.assign(weight_bytes=2 * results.layer_times["weight_bytes"])
    monkeypatch.setattr(results, "layer_times", cached)
    assert "memory" not in results.layers["roof"].tolist()


def test_the_factors_multiply_to_the_time(results):
    layers = results.layers
    assert (layers["IC"] * layers["CPI"] * layers["CT"]).tolist() == pytest.approx(layers["time"])
    assert layers.loc[0, ["TIC", "Tmisses", "IC_by_thread"]].tolist() == [150, 6, [100, 50]]


def test_advice_is_ranked_by_seconds_and_omits_a_tied_variant(results):
    advice = results.explain().of_kind("advice")
    assert [(finding.data["cause"], finding.data["seconds"]) for finding in advice] == [
        ("variant", 4),
        ("serial", 3.5),
        ("bandwidth", 1.75),
        ("arithmetic", 5),
    ]
    assert "layerprof.nn.convert(model, example)" in str(results.explain())
    assert "channels_last, measured: 15.9 s at 2 threads (1.01× as fast, a tie)" in repr(results)


def test_the_graph_names_the_layers(results):
    (spec,) = whole_model.plan_whole_model_graphs(results)
    assert b"$head$" in selection.render_graph(spec).svg


@given(
    st.lists(st.lists(st.floats(0, 1), min_size=3, max_size=3), min_size=2, max_size=4),
    st.floats(0.1, 20),
)
def test_the_parts_add_up_to_the_lost_time(waits_by_thread, single_seconds):
    def measure_layer(seconds, waits):
        point = ResultRow(omp_threads=len(waits), team_size=len(waits), ET=10)
        operators = [
            OperatorRow(thread=thread, serial_time=serial, barrier_time=wait, fork_join_time=fork)
            for thread, (serial, wait, fork) in enumerate(waits)
        ]
        return MeasuredLayer(point, LayerRow(ET=seconds), operators)

    single = measure_layer(single_seconds, [(single_seconds, 0, 0)])
    layer = LayerProfile(measure_layer(3, waits_by_thread), single)
    total = sum(part.value for part in layer.split_lost_time().values())
    assert total == pytest.approx(3 - single_seconds / len(waits_by_thread), abs=1e-9)
