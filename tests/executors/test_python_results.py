"""How the results of Python calls are completed and compared, without a worker."""

import asyncio
import dataclasses
import itertools
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import layerprof
from layerprof.worker.python import completion
from layerprof.worker.python.agreement import InputScale, Reference, Rule
from layerprof.worker.python.completion import Completer, UnfinishedWork
from layerprof.worker.python.other_input import derive_call
from layerprof.worker.python.user_call import UserCall
from layerprof.worker.python.values import freeze

VALUES = np.random.default_rng(0).standard_normal((40, 300), np.float32)


@dataclasses.dataclass
class Statistics:
    mean: float


def describe_difference(actual, expected, tolerance=None):
    return Rule(tolerance=tolerance).describe_difference(freeze(actual), freeze(expected), "result")


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (0.1 + 0.2, 0.3),
        (3, 3.0),
        (10**40, 10**40),
        (math.nan, math.nan),
        ([[1, 2], [3, 4]], np.array([[1, 2], [3, 4]], np.uint8)),
        ((1, "a", {"x": 0.1 + 0.2}), [1, "a", {"x": 0.3}]),
        (VALUES.cumsum(1), VALUES.astype(float).cumsum(1)),
        (VALUES.astype(np.float16), VALUES),
        (VALUES * 1j / 3 * 3, VALUES * 1j),
        ({k: k / 10 * 3 for k in range(99)}, {k: k * 0.3 for k in range(99)}),
        (Statistics(0.1 + 0.2), Statistics(0.3)),
    ],
)
def test_results_agree_up_to_rounding_and_container_type(actual, expected):
    assert describe_difference(actual, expected) == ""


@pytest.mark.parametrize(
    ("actual", "expected", "detail"),
    [
        (0.3 + 1e-12, 0.3, "result is 0.3"),
        (10**40 + 1, 10**40, "result is 1000"),
        (2**60 + 1, 2**60, "result is"),
        (math.nan, 1.0, "result is nan"),
        (np.zeros_like(VALUES), VALUES, "elements differ"),
        (VALUES.T, VALUES, "shape (300, 40), expected (40, 300)"),
        (VALUES.astype(np.float16) * 1.1, VALUES, "elements differ"),
        ([1, 2], [1, 2, 3], "2 items, expected 3"),
        ({"a": [1, 5]}, {"a": [1, 2]}, "result['a'][1] is 5, expected 2"),
        ({}, {"a": 1}, "lacks the key 'a'"),
        ("abc", "abd", "'abc', expected 'abd'"),
        ([None, 1], [0, 1], "result[0] is None"),
        ({1, 2}, {1, 3}, "expected"),
    ],
)
def test_a_difference_is_located(actual, expected, detail):
    assert detail in describe_difference(actual, expected)


@settings(max_examples=20)
@given(row=st.integers(0, 39), column=st.integers(0, 299))
def test_one_wrong_element_is_found_unless_the_tolerance_allows_it(row, column):
    actual = VALUES.copy()
    actual[row, column] += 0.01
    assert describe_difference(actual, VALUES).startswith(f"result[{row}][{column}] is")
    assert describe_difference(actual, VALUES, tolerance=(0, 0.02)) == ""


def test_a_sum_that_cancels_is_judged_by_its_terms():
    values = VALUES - VALUES.mean()
    saved, expected = values.copy(), freeze(values.sum())
    reference = Reference(lambda: freeze(values.sum()), lambda: np.copyto(values, saved), [values])
    rule = Rule(InputScale.from_call([values]))
    assert rule.describe_difference(freeze(saved.cumsum()[-1]), expected, "sum", reference) == ""
    assert rule.describe_difference(freeze(saved[1:].sum()), expected, "sum", reference) != ""


def test_lazy_results_are_completed_inside_containers():
    async def generate():
        yield await asyncio.sleep(0, 1)

    with ThreadPoolExecutor(1) as pool:
        result = {"a": (map(abs, [-1]), generate()), "b": [asyncio.sleep(0, 2), pool.submit(int)]}
        assert Completer().complete(result) == {"a": ([1], [1]), "b": [2, 0]}
    completer, plain = Completer(), [1, VALUES]
    assert completer.complete(plain) is plain


def test_an_infinite_iterator_is_refused(monkeypatch):
    monkeypatch.setattr(completion, "MAX_ITEMS", 100)
    with pytest.raises(UnfinishedWork, match="more than 100 items"):
        Completer().complete(itertools.count())


def test_measure_waits_for_cuda_after_every_call(monkeypatch):
    events = []
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        current_device=lambda: 0,
        device_count=lambda: 3,
        memory_reserved=lambda device: device == 2,
        synchronize=events.append,
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    layerprof.measure(lambda: events.append("call"), repeat=2)
    assert events == [0, 2, "call", 0, 2, "call", 0, 2]


def test_other_input_is_never_written_to_a_mapped_file(tmp_path):
    arrays = {"mapped": np.memmap(tmp_path / "data", float, "w+", shape=4), "private": np.ones(4)}
    arrays["mapped"][:] = 1
    derive_call(UserCall({"arguments": {}, "takes": None}, dict, arrays), 1)
    assert (arrays["mapped"].tolist(), arrays["private"].tolist()) == ([1] * 4, [0.5] * 4)
