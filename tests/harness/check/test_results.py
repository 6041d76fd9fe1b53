"""The result check distinguishes wrong outputs from correct ones, in difficult cases too."""

from pathlib import Path

import pytest

import layerprof
from layerprof.store.notes import Reason

pytestmark = pytest.mark.slow
KERNELS_FILE = Path(__file__).with_name("results.cpp")
CONFIG = {"kernels": KERNELS_FILE, "model": None, "impl": "all"}
FC = {"type": "fc", "outputs": 10}
CORRECT = None


def assert_verdicts(records, verdicts):
    """`verdicts` maps a variant to a detail of its failure, or to CORRECT, which is the default."""
    assert verdicts.keys() <= {record.result.impl for record in records}
    for record in records:
        row, detail = record.result, verdicts.get(record.result.impl)
        expected = ("wrong", "failed") if detail else ("ok", "passed")
        assert (row.status, row.result_check) == expected, (row.impl, record.notes)
        if detail:
            assert record.notes[0].reason is Reason.WRONG_RESULT
            assert detail in record.notes[0].text


@pytest.mark.parametrize(
    ("workload", "verdicts"),
    [
        (
            "state",
            {
                "half_of_scratch": "250 of 500 elements differ",
                "cached": "on a later call with other input",
                "uncleared": "on a second call",
                "queue": "on a second call",
            },
        ),
        ("prefix", {"in_float": CORRECT, "small_ones_lost": "is 0, expected"}),
        ("cancelling", {"backwards": CORRECT, "last_dropped": "out[0] is"}),
        ("labels", {"no_match": "out[6] is 0"}),
        ("bf16", {"truncated": "elements differ", "three_units_off": "500 of 500"}),
        (
            "partial",
            {
                "same_part": CORRECT,
                "less": "out[299] is never written",
                "more": "out[300] is 301, but the reference leaves it unwritten",
            },
        ),
    ],
)
def test_each_variant_gets_its_verdict(check_points, workload, verdicts):
    assert_verdicts(check_points(**CONFIG, workload=workload), verdicts)


def test_one_huge_or_undefined_element_does_not_affect_the_check_of_the_others(check_points):
    records = check_points(
        **CONFIG, workload="distances", params={"far": ["1.7e308", "inf", "-inf", "nan"]}
    )
    assert len(records) == 16
    assert_verdicts(records, {"rounded": CORRECT, "one_off": "out[3] is", "near": "out[499] is 1,"})


def test_a_tolerance_allows_that_much_and_no_more(check_points):
    records = check_points(**CONFIG, workload="bf16", tolerance={"absolute": 1})
    assert_verdicts(records, {"truncated": CORRECT, "three_units_off": "within 1"})


def test_an_empty_function_inherits_nothing_from_the_reference_step(check_points):
    model = {"input": [20], "layers": [FC, FC]}
    records = check_points(
        kernels=KERNELS_FILE, model=model, function="train_model", impl=["baseline", "empty"]
    )
    assert_verdicts(records, {"empty": "is never written"})


def test_a_variant_that_a_step_never_calls_is_skipped(check_points):
    model = {"input": [20], "layers": [FC, {"type": "softmax"}], "loss": "cross_entropy"}
    records = check_points(
        kernels=KERNELS_FILE, model=model, function="train_model", impl=["empty", "aborts"]
    )
    assert [record.result.status for record in records] == ["skipped", "skipped"]
    for record in records:
        assert record.notes[0].reason is Reason.NEVER_CALLED
        assert record.result.impl in record.notes[0].text


@pytest.mark.usefixtures("in_tmp_path")
def test_a_variant_with_nothing_to_check_is_not_recommended():
    results = layerprof.run(
        graphs=False,
        kernels=KERNELS_FILE,
        workload="unlisted",
        threads=1,
        counters="time",
        races=False,
        budget=0.01,
    )
    assert set(results.df["result_check"]) == {"nothing to check"}
    assert "no result was checked" in str(results)
    (ranking,) = results.explain().of_kind("ranking")
    assert "No result was checked" in ranking.title
    assert "Use " not in ranking.remedy
