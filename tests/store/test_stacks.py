import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerprof.store import stacks as stored
from layerprof.store.stacks import Frame, Stack, ThreadState

frames = st.builds(Frame, st.text(max_size=4), st.just("a.c"), st.just(1), st.just("program"))
stack_lists = st.lists(
    st.builds(
        Stack,
        st.lists(frames, min_size=1, max_size=4).map(tuple),
        st.floats(1e-9, 100),
        state=st.sampled_from(ThreadState),
        concurrency=st.none() | st.floats(1, 64),
    ),
    max_size=5,
)


def make_stack(functions, seconds, **fields):
    return Stack(tuple(Frame(name, "a.c", 1, "a") for name in functions.split()), seconds, **fields)


@given(stack_lists)
def test_both_files_hold_the_stacks_whatever_their_names(stacks):
    assert stored.decode_stacks(json.loads(json.dumps(stored.encode_stacks(stacks)))) == stacks
    lines = [line.rsplit(" ", 1) for line in stored.format_folded(stacks).split("\n")[:-1]]
    running = [stack for stack in stacks if stack.is_on_cpu]
    assert {path.count(";") + 1 for path, _ in lines} == {len(stack.frames) for stack in running}
    seconds = sum(int(weight) for _, weight in lines) / stored.FOLDED_UNITS_PER_SECOND
    assert seconds == pytest.approx(sum(stack.seconds for stack in running), abs=1e-11)


def test_inclusive_time_counts_recursion_once_and_waiting_never():
    stacks = [
        make_stack("main sort sort", 3),
        make_stack("main", 1),
        make_stack("main wait", 9, state=ThreadState.BLOCKED),
    ]
    assert stored.compute_inclusive_times(stacks) == {"main": 4, "sort": 3}


def test_a_worker_thread_gets_the_callers_of_its_region():
    start, runtime = (
        Frame("", "libc.so.6", None, "libc.so.6"),
        Frame("", "libgomp", None, "libgomp"),
    )
    main, body = Frame("main", "a.c", 9, "a"), Frame("solve", "a.c", 3, "a", is_region=True)
    primary, idle = Stack((main, runtime, body), 1), Stack((start, runtime), 1, thread=1)
    worker = Stack((start, runtime, body), 1, thread=1)
    expected = [primary, primary._replace(thread=1), idle]
    assert stored.attach_region_callers([primary, worker, idle]) == expected
