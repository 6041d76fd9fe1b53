"""The rows of a model's layers, from synthetic segments."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layerprof.store.rows import ResultRow
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sources.model.counts import record_translated_counts
from layerprof.sweep.sources.model.description import DescriptionReply, PassDescription
from layerprof.sweep.sources.model.segments import Label, Segments
from layerprof.sweep.sources.model.times import record_times
from layerprof.sweep.sources.openmp import TIME_COLUMNS

MODULES = [("", "Net", "2 → 2"), *((f"fc.{k}", "Linear", "2 → 2") for k in (0, 1))]
MODULES += [("fc.2", "Linear", "2 → 3"), ("custom", "Custom", "3 → 3")]
COMPUTING_LABELS = [Label(index, "aten::linear", False) for index in (1, 2, 3)]
COMPUTING_LABELS += [Label(0, "aten::add", False), Label(1, "aten::linear", True)]
LABELS = [*COMPUTING_LABELS, Label(0, "aten::view", False), Label(4, "", False)]


def record_random_times(seed):
    work = {"shapes": "2 → 2", "flops": 8, "weight_bytes": 4, "activation_bytes": 2}
    reply = DescriptionReply(
        modules=[
            {"name": name, "type": type_name, "is_leaf": bool(name), "shapes": [shapes]}
            for name, type_name, shapes in MODULES
        ],
        visits=[{"label": label, **work} for label in COMPUTING_LABELS],
        bytes=100,
    )
    row = ResultRow(ET=2, ET_low=1.9, ET_high=2.2, team_size=2)
    result = PointResult(SimpleNamespace(number=0), row=row)
    values = np.random.default_rng(seed).uniform(0.01, 1, (6, len(LABELS), 11))
    segments = Segments(LABELS, values, list(zip(LABELS, values[-1].tolist(), strict=True)))
    record_times(result, PassDescription(reply), segments)
    return result


def test_equal_layers_share_a_row_and_views_lie_between_layers():
    result = record_random_times(0)
    assert [(row.name, row.calls, row.flops) for row in result.layer_times] == [
        ("fc.[0-1]", 2, 24),
        ("fc.2", 1, 8),
        ("add()", 1, 8),
        ("custom", 1, None),
        ("(between layers)", None, None),
    ]
    assert {row.operator for row in result.operators if row.layer is None} == {"aten::view"}
    assert [bool(row.backward_time) for row in result.layer_times] == [True, *[False] * 4]
    assert {"fc.0", "fc.1"} < {event["name"] for event in result.timeline["traceEvents"]}


@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_layers_operators_and_each_threads_times_add_up_to_the_pass(seed):
    result = record_random_times(seed)
    assert sum(row.ET for row in result.layer_times) == pytest.approx(2)
    assert sum(row.ET or 0 for row in result.operators) == pytest.approx(2)
    for thread in result.threads.values():
        assert sum(map(thread.get_value, TIME_COLUMNS)) == pytest.approx(2)
    assert all(0 <= row.ET_low < row.ET < row.ET_high for row in result.layer_times)


def test_translated_counts_come_from_the_last_pass():
    result = record_random_times(0)
    calls = [[[0, [9] * 6]], [[0, [10, 1, 20, 2, 7, 7]]]]
    reply = {"labels": [LABELS[0]], "calls": calls, "spans": calls[-1]}
    record_translated_counts(result, reply, ["IC", "misses"])
    counted = [(r.module, r.thread, r.IC, r.misses) for r in result.operators if r.IC is not None]
    assert counted == [("fc.0", 0, 10, 1), ("fc.0", 1, 20, 2)]
