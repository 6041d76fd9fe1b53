"""The points that a config expands to."""

import threading
from itertools import groupby

import pytest

from layerprof import InputError
from layerprof.config.sweep import load_sweep
from layerprof.plan.peers import PeerVariant
from layerprof.plan.plan import make_plan
from layerprof.worker.catalog import get_builtin_catalog


def test_an_axis_multiplies_only_the_variants_that_it_changes(plan):
    keys = {"function": "activate", "isa": "all", "params": {"tile_n": [2, 4, 8]}}
    points = plan(impl=["baseline", "tiled", "tuned"], **keys).points
    counts = {impl: len(list(group)) for impl, group in groupby(points, lambda p: p.impl)}
    assert counts == {"baseline": 1, "tiled": 3, "tuned": len(get_builtin_catalog().isas)}


def test_a_parameter_multiplies_only_the_callables_that_take_it(plan):
    callables = {"a": lambda n: 0, "b": lambda n, tile: 0}
    points = plan(
        model=None, impl=None, callables=callables, params={"n": [1, 2], "tile": [4, 8]}
    ).points
    actual = [
        (point.impl, point.get_columns()["n"], point.get_columns().get("tile")) for point in points
    ]
    assert actual == [(i, n, t) for n in (1, 2) for i, t in (("a", None), ("b", 4), ("b", 8))]
    assert len({point.problem for point in points}) == 2


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"callables": {"f": 3}}, "callables.f = 3 .* a Python function"),
        ({"callables": {"f": lambda n: 0}}, "needs the argument n"),
        ({"callables": {"f": lambda: 0}, "params": {"n": 1}}, "params.n is read by none"),
        ({"callables": {"f": lambda: 0}, "unchecked": "g"}, "not the name of one of the"),
        ({"callables": {"f": lambda lock=threading.Lock(): 0}}, "cannot be sent"),  # noqa: B008
        ({"callables": {"f": lambda: 0}, "batch": 2}, "batch does not apply"),
        ({"setup": dict}, "there are none"),
    ],
)
def test_bad_callables_are_rejected(keys, cause):
    with pytest.raises(InputError, match=cause):
        make_plan(*load_sweep(keys))


def test_all_omits_the_peers_and_a_layer_may_lack_one(plan):
    (point,) = plan(impl="numpy", model={"input": [4], "layers": [{"type": "dropout"}]}).points
    assert not point.variants
    assert not any(isinstance(variant, PeerVariant) for variant in plan(impl="all").variants)


@pytest.mark.slow
@pytest.mark.parametrize("function", ["train_model", "fix_weights"])
def test_tuned_runs_once_whatever_flags_are_swept(plan, function):
    model = {"input": [8], "layers": [{"type": "relu"}, {"type": "fc", "outputs": 4}]}
    keys = {"impl": ["baseline", "tuned"], "flags": ["-O0", "-O1"], "layer": 0}
    if function == "train_model":
        del keys["layer"]
    points = plan(model=model, function=function, counters="time", races=False, **keys).points
    assert [(point.impl, point.flags) for point in points] == [
        ("baseline", "-O0"),
        ("baseline", "-O1"),
        ("tuned", ""),
    ]
