"""Which points of two programs' runs are compared, and which are ranked against each other."""

import pytest

import layerprof
from layerprof.base.errors import InputError
from layerprof.store.cases import build_cases
from layerprof.store.reader import read_results

from ..synthetic_results import make_point, write_run

CONFIG = {"commands": {"a": ["./a", "{n}"], "b": ["./b", "--size={n}", "{tile}"]}}


def write_program_run(directory, sizes, tile=8):
    """Write a run whose run.json, like those before format 4, lists no problem parameters."""
    cells = {"dataset": directory.name, "function": "main", "flops": None, "tile": tile}
    rows = [make_point("b", 1, 1.0, ET_low=0.99, ET_high=1.01) | cells | {"n": n} for n in sizes]
    return write_run(directory, rows, ["n", "tile"], config=CONFIG)


def test_each_size_is_a_case(tmp_path):
    cases = build_cases(read_results(write_program_run(tmp_path, [10, 20])))
    assert [case.label for case in cases] == ["n = 10", "n = 20"]


def test_the_name_and_a_setting_may_differ_but_not_the_size(tmp_path):
    old = write_program_run(tmp_path / "old", [10])
    (change,) = layerprof.compare(old, write_program_run(tmp_path / "new", [10], tile=16)).changes
    assert change.verdict == "same"
    with pytest.raises(InputError, match="no point in common"):
        layerprof.compare(old, write_program_run(tmp_path / "smaller", [5]))


@pytest.mark.slow
def test_configs_of_different_sizes_are_not_measured_together(tmp_path):
    old, new = ({"commands": {"a": "true {n}"}, "params": {"n": n}} for n in (10, 5))
    with pytest.raises(InputError, match="no point in common"):
        layerprof.compare(old, new, out=tmp_path)
