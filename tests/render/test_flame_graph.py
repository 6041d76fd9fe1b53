import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerprof.render.report.flame_graph import build_flame_graph, build_growth_graph
from layerprof.store.rows import ResultRow
from layerprof.store.stacks import Frame, Stack, ThreadState


def make_stack(functions, seconds, **fields):
    return Stack(tuple(Frame(name, "a.c", 1, "a") for name in functions), seconds, **fields)


@given(st.dictionaries(st.text("abc", min_size=1, max_size=4), st.floats(0.1, 1), min_size=1))
def test_each_box_lies_within_one_caller(times):
    boxes = build_flame_graph([make_stack(*item) for item in times.items()], ResultRow()).boxes
    assert (boxes[0].left, boxes[0].width) == (0, 1)
    for box in boxes[1:]:
        callers = [
            other
            for other in boxes
            if other.depth == box.depth - 1
            and other.left - 1e-9 <= box.left <= other.left + other.width - box.width + 1e-9
        ]
        assert len(callers) == 1


def test_only_time_that_one_thread_does_not_need_counts_as_growth():
    first = [make_stack("mw", 2), make_stack("ml", 1)]
    last = [
        *(make_stack("mw", 1, thread=thread) for thread in (0, 1)),
        make_stack("ml", 2),
        make_stack("ml", 2, state=ThreadState.BLOCKED, system_call="futex"),
        make_stack("p", 9, state=ThreadState.BLOCKED, thread=2),  # an idle pool
    ]
    growth = {box.label: box.growth for box in build_growth_graph(first, last, 2).boxes}
    expected = {"all": 0.5, "m": 0.5, "w": 0, "l": 0.75, "[blocked in futex]": 1}
    assert growth == pytest.approx(expected)
