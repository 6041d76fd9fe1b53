"""The causes, phases and remedies that call stacks give, on synthetic runs of a program."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import layerprof
from layerprof.analysis.explain.frames import find_callback_caller, locate_stack
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.base.errors import InputError
from layerprof.store.layouts import get_stacks_path
from layerprof.store.stacks import Frame, Stack, ThreadState, encode_stacks

from ...synthetic_results import WORKLOAD, make_point, write_run


def make_stack(path, seconds, thread=0, process=0, blocked_in="", concurrency=None):
    """`path` lists frames, outermost first: `function:line` in prog.c, or a function of libc."""
    frames = []
    for function, _, line in (step.partition(":") for step in path.split()):
        in_libc = Frame(function, "libc.so.6", None, "libc.so.6")
        frames.append(Frame(function, "prog.c", int(line), "prog") if line else in_libc)
    state = ThreadState.BLOCKED if blocked_in else ThreadState.USER
    count = round(1000 * seconds) + 1
    return Stack(
        tuple(frames), seconds, count, state, blocked_in, thread, process, True, concurrency
    )


def load_program(directory, *points, tables=None, cells=None, **run):
    """Each of `points` is an ET and its stacks, at 1, 2, ... threads.

    `cells` has further cells of results.csv, by thread count.
    """
    rows = [
        make_point("prog", count, seconds, **WORKLOAD, subject="program")
        | (cells or {}).get(count, {})
        for count, (seconds, _) in enumerate(points, 1)
    ]
    write_run(directory, rows, tables=tables, **run)
    for point, (_, stacks) in enumerate(points):
        path = get_stacks_path(directory, point)
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(encode_stacks(stacks)))
    return layerprof.load(directory)


def get_main_cause(results, **options):
    return results.explain(**options).summary[0].cause


def make_join(seconds, caller="main:30"):
    return make_stack(f"{caller} pthread_join", seconds, blocked_in="futex")


def make_two_phases(thread_count):
    """Serial set-up and a parallel solver, which call the same helper."""
    seconds = 0.6 / thread_count
    workers = [make_stack("worker:9 mix:3", seconds, 1 + index) for index in range(thread_count)]
    setup = make_stack("main:20 set_up:5 mix:3", 0.4)
    return 0.4 + seconds, [setup, make_join(seconds, "main:21 solve:14"), *workers]


@pytest.mark.parametrize("seconds", [0.8, 0.97])
def test_unequal_child_processes_are_imbalance(tmp_path, seconds):
    def make_point_stacks(*child_seconds):
        children = [
            make_stack("main:20 process_range:9", seconds, process=process)
            for process, seconds in enumerate(child_seconds, 1)
        ]
        wait = make_stack("main:23 wait", max(child_seconds), blocked_in="wait4")
        return max(child_seconds), [wait, *children]

    rows = ((0, 0), (1, 0), (1, 1))
    tables = {"threads": [make_thread(*row, serial_time=1, regions=0) for row in rows]}
    points = make_point_stacks(1.0), make_point_stacks(seconds, 1 - seconds)
    results = load_program(tmp_path, *points, tables=tables)
    cause = get_main_cause(results)
    assert (cause.name, cause.place) == ("imbalance", "prog.c:9")
    assert cause.gain == pytest.approx(2 * seconds)
    assert "schedule" not in cause.remedy


def test_shared_counts_of_disturbed_processes_name_no_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(ResultsIndex, "is_disturbed", lambda *_: True)
    threads = [make_thread(1, thread, IC=count, regions=0) for thread, count in enumerate((1e8, 0))]
    children = [make_stack("main:20", 0.5, process=process) for process in (1, 2)]
    results = load_program(tmp_path, (1.0, []), (0.5, children), tables={"threads": threads})
    assert get_main_cause(results).name == "withheld"


def test_a_polling_pool_waits_for_serial_code(tmp_path):
    serial = make_stack("main:38 mix:3", 0.9)
    team = [
        serial,
        make_stack("main:40 mix:3", 0.05),
        make_stack("worker:25 mix:3", 0.05, thread=1),
        make_stack("worker:24 sched_yield", 0.9, thread=1),
    ]
    results = load_program(
        tmp_path, (1.0, [serial, make_stack("main:40 mix:3", 0.1)]), (0.95, team)
    )
    cause = get_main_cause(results)
    assert cause.name == "serial"
    assert cause.gain == pytest.approx(0.95 / 0.5)
    assert "polling at prog.c:24 (sched_yield)" in cause.evidence


def test_sleeping_is_idle_time_at_the_line_that_sleeps(tmp_path):
    def make_point_stacks(count):
        workers = [make_stack("worker:9", 0.4 / count, 1 + index) for index in range(count)]
        sleep = make_stack("main:12 usleep", 0.6, blocked_in="clock_nanosleep")
        return 0.6 + 0.4 / count, [sleep, make_join(0.4 / count), *workers]

    cause = get_main_cause(load_program(tmp_path, make_point_stacks(1), make_point_stacks(2)))
    assert (cause.name, cause.place) == ("idle", "prog.c:12 (usleep)")


def test_different_concurrent_tasks_are_imbalance(tmp_path):
    single = [make_stack("main:20 encode:4", 0.7), make_stack("main:21 hash:8", 0.3)]
    team = [single[0], make_stack("worker:12 hash:8", 0.3, thread=1)]
    cause = get_main_cause(load_program(tmp_path, (1.0, single), (0.7, team)))
    assert (cause.name, cause.place) == ("imbalance", "prog.c:4")


def test_a_helper_that_runs_alone_is_serial_code_at_its_caller(tmp_path):
    def make_point_stacks(count):
        """The join was not sampled, and the call paths do not tell the two calls apart."""
        workers = [
            make_stack("worker:9 mix:3", 0.4 / count, 1 + index, concurrency=count)
            for index in range(count)
        ]
        return 0.6 + 0.4 / count, [make_stack("main:19 mix:3", 0.6, concurrency=1), *workers]

    cause = get_main_cause(load_program(tmp_path, make_point_stacks(1), make_point_stacks(2)))
    assert (cause.name, cause.place) == ("serial", "prog.c:19")


def test_a_main_thread_with_the_larger_share_is_imbalance(tmp_path):
    team = [
        make_stack("main:19 run:5 parse:3", 0.3, concurrency=1.2),
        make_stack("main:19 run:6 pack:4", 0.65, concurrency=1),
        make_stack("worker:9 run:5 parse:3", 0.02, 1, concurrency=2),
        make_stack("worker:9 run:6 pack:4", 0.03, 1, concurrency=2),
    ]
    single = [make_stack("main:19 run:5 parse:3", 1.0)]
    assert get_main_cause(load_program(tmp_path, (1.0, single), (0.95, team))).name == "imbalance"


@pytest.mark.parametrize(
    ("seconds", "work", "wait", "switch_count", "expected"),
    [
        (0.85, [("worker:9 mix:3", 0.5, 1 / 0.85)], "cond", 20, "imbalance"),
        (
            0.85,
            [("worker:9 mix:3", 0.15, 2), ("worker:11 mix:3", 0.35, 1)],
            "barrier",
            20,
            "serial",
        ),
        (1.0, [("worker:9 mix:3", 0.5, 1)], "cond", 20, "idle"),
        (1.0, [("worker:9 mix:3", 0.5, 1)], "barrier", 20, "imbalance"),
        (1.0, [("worker:9 mix:3", 0.5, 1)], "barrier", 20_000, "fork_join"),
    ],
)
def test_concurrency_explains_the_waits_of_equal_threads(
    tmp_path, seconds, work, wait, switch_count, expected
):
    team = [
        stack
        for thread in (0, 1)
        for stack in (
            *(make_stack(path, time, thread, concurrency=count) for path, time, count in work),
            make_stack(f"worker:10 pthread_{wait}_wait", seconds - 0.5, thread, 0, "futex"),
        )
    ]
    threads = [{"point": 1, "thread": index, "context_switches": switch_count} for index in (0, 1)]
    single = (1.0, [make_stack("worker:9 mix:3", 1.0)])
    results = load_program(tmp_path, single, (seconds, team), tables={"threads": threads})
    assert get_main_cause(results).name == expected


@pytest.mark.parametrize(("waiting_threads", "expected"), [([0], "unexplained"), ([1, 2], "idle")])
def test_workers_that_lack_a_cpu_are_not_idle(tmp_path, waiting_threads, expected):
    team = [make_stack("worker:9", 0.5, thread, concurrency=2) for thread in (1, 2)]
    wait_seconds = 1 / len(waiting_threads)
    team += [
        make_stack("run:5 pthread_cond_wait", wait_seconds, thread, blocked_in="futex")
        for thread in waiting_threads
    ]
    results = load_program(tmp_path, (1.0, [make_stack("worker:9", 1.0)]), (1.0, team))
    assert get_main_cause(results).name == expected


@pytest.mark.parametrize(("start_count", "expected"), [(20_000, "fork_join"), (3, "idle")])
def test_the_count_of_threads_explains_their_cost_without_stacks(tmp_path, start_count, expected):
    threads = [
        {"point": point, "thread": thread, "user_time": 0.5, "kernel_time": 0}
        | {"outside_team": bool(thread)}
        for point in (0, 1)
        for thread in (0, 1)
    ]
    cells = {2: {"started_threads": start_count}}
    results = load_program(tmp_path, (1.0, []), (1.4, []), tables={"threads": threads}, cells=cells)
    assert get_main_cause(results).name == expected


def test_short_lived_processes_are_not_a_reduced_openmp_team(tmp_path):
    threads = [
        make_thread(point, 0, serial_time=1, regions=0, user_time=0.4, kernel_time=0.6)
        for point in (0, 1)
    ]
    cells = {2: {"started_threads": 20_000, "sample_coverage": 0.7}}
    results = load_program(tmp_path, (1.0, []), (1.0, []), tables={"threads": threads}, cells=cells)
    assert get_main_cause(results).name == "fork_join"


@pytest.mark.parametrize(
    ("shared_seconds", "solo_seconds", "expected"),
    [(0.2, 0.6, "serial"), (0.01, 0.98, "serial"), (0.2, 0, "imbalance"), (0, 1, "imbalance")],
)
def test_one_thread_between_barriers_is_serial_code(
    tmp_path, shared_seconds, solo_seconds, expected
):
    seconds = 1 - shared_seconds
    threads = [
        make_thread(0, 0, work_time=1, regions=1),
        make_thread(1, 0, work_time=seconds, regions=1),
        make_thread(
            1, 1, work_time=shared_seconds, barrier_time=seconds - shared_seconds, regions=1
        ),
    ]
    region = {"point": 1, "file": "prog.c", "line": 2, "imbalance_time": 1}
    tables = {"threads": threads, "regions": [region | {"solo_time": solo_seconds}]}
    cause = get_main_cause(load_program(tmp_path, (1.0, []), (seconds, []), tables=tables))
    assert (cause.name, cause.place) == (expected, "prog.c:2")


@pytest.mark.parametrize(
    ("callee", "kernel_time", "expected"),
    [
        ("std::ostream::flush", 0.6, "outside_user_mode"),
        ("std::ostream::flush", 0.1, "library_call"),
        ("memcpy", 0.6, "library_call"),
    ],
)
def test_a_call_that_enters_the_kernel_is_a_system_call(tmp_path, callee, kernel_time, expected):
    call = {"point": 0, "file": "prog.c", "line": 11, "callee": callee, "library": "libc.so.6"}
    tables = {
        "calls": [call | {"time": 1, "kernel_time": kernel_time}],
        "lines": [{"point": 0, "file": "libc.so.6", "library": "libc.so.6", "time": 1}],
    }
    assert get_main_cause(load_program(tmp_path, (1.0, []), tables=tables)).name == expected


@pytest.mark.parametrize(("miss_count", "expected"), [(6e5, "false_sharing"), (6e6, "unexplained")])
def test_a_loop_that_slows_down_and_has_only_sharing_misses(tmp_path, miss_count, expected):
    sharing = {"simulated_true_sharing": 0, "simulated_false_sharing": 5e5}
    threads = [make_thread(0, 0, work_time=1, regions=1)]
    threads += [make_thread(1, thread, work_time=2, regions=1, **sharing) for thread in (0, 1)]
    lines = [
        {"point": point, "file": "prog.c", "line": 3, "time": 1 + 3 * point} for point in (0, 1)
    ]
    loops = [line | {"lines": "3", "instructions": 9} for line in lines]
    lines[1] |= sharing | {"simulated_misses": miss_count}
    tables = {"threads": threads, "lines": lines, "loops": loops}
    assert (
        get_main_cause(load_program(tmp_path, (1.0, []), (2.0, []), tables=tables)).name == expected
    )


def test_a_library_under_a_called_library_is_not_a_second_cause(tmp_path):
    call = {"point": 0, "file": "prog.c", "line": 11, "callee": "operator new", "time": 0.6}
    tables = {
        "calls": [call | {"library": "libstdc++.so.6"}],
        "lines": [{"point": 0, "file": "libc.so.6", "library": "libc.so.6", "time": 1}],
    }
    assert get_main_cause(load_program(tmp_path, (1.0, []), tables=tables)).name == "allocation"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"divisions": 2, "divide_time": 0.3, "chain_time": 0.55}, "division"),
        ({"chain_time": 0.9}, "dependency_chain"),
        ({"chain_time": 0.1}, "narrow_vectors"),
    ],
)
def test_a_slow_vector_loop_is_explained_by_what_it_waits_for(tmp_path, cells, expected):
    location = {"point": 0, "file": "prog.c", "line": 3, "time": 1}
    loop = {"lines": "3", "instructions": 14, "vector_operations": 6, "chain_cycles": 6}
    loop |= {"vector_bytes": 16, "widest_bytes": 64, "element_bytes": 8}
    # An iteration takes 11 cycles.
    tables = {"loops": [location | loop | cells], "lines": [location | {"translated_IC": 14e8}]}
    results = load_program(tmp_path, (1.0, []), tables=tables, cells={1: {"clock_MHz": 1100}})
    assert get_main_cause(results).name == expected


@pytest.mark.parametrize(
    ("true_count", "atomic_time", "expected"),
    [(1e7, 2, "atomics"), (2e6, 2, "atomics"), (1e7, 0, "true_sharing"), (0, 2, "false_sharing")],
)
def test_true_sharing_at_atomic_instructions_is_atomics(
    tmp_path, true_count, atomic_time, expected
):
    misses = {"simulated_true_sharing": true_count, "simulated_false_sharing": 1e7 - true_count}
    threads = [make_thread(0, 0, work_time=1, regions=1)]
    threads += [make_thread(1, thread, work_time=1.1, regions=1, **misses) for thread in (0, 1)]
    line = {"point": 1, "file": "prog.c", "line": 3, "time": 2.2, "atomic_time": atomic_time}
    tables = {"threads": threads, "lines": [line | misses]}
    cause = get_main_cause(load_program(tmp_path, (1.0, []), (1.1, []), tables=tables))
    assert (cause.name, cause.place) == (expected, "prog.c:3")


@pytest.mark.parametrize(("is_delayed", "expected"), [(False, "serial"), (True, "withheld")])
def test_a_single_thread_on_a_slow_core_leaves_the_teams_cause(
    tmp_path, monkeypatch, is_delayed, expected
):
    monkeypatch.setattr(ResultsIndex, "is_delayed", lambda *_: is_delayed)
    cells = {1: {"core_pace": 2.2}, 2: {"core_pace": 4.0}}
    results = load_program(tmp_path, make_two_phases(1), make_two_phases(2), cells=cells)
    assert get_main_cause(results).name == expected
    assert "DISTURBED" in str(results.explain())


def test_a_callback_is_charged_to_the_line_that_calls_the_library(tmp_path):
    stacks = [
        make_stack("main:20 rank:7 qsort_r msort_with_tmp", 0.5),
        make_stack("main:20 rank:7 qsort_r msort_with_tmp compare:3", 0.3),
        make_stack("main:20 rank:7 qsort_r msort_with_tmp compare:3 strcmp", 0.2),
    ]
    cause = get_main_cause(load_program(tmp_path, (1.0, stacks)))
    assert (cause.name, cause.place) == ("library_call", "prog.c:7 (qsort_r)")
    assert "100% of the time under qsort_r" in cause.evidence


def test_libc_does_not_call_back_the_main_function_of_a_stripped_program():
    unnamed = Frame("", "prog", None, "prog")
    stack = make_stack("__libc_start_main_impl __libc_start_call_main", 1.0)
    stack = stack._replace(frames=(unnamed, *stack.frames, unnamed))
    assert find_callback_caller(stack) is None
    assert locate_stack(stack).callee is None


def test_a_program_that_is_all_callback_is_not_said_to_lack_samples(tmp_path):
    tables = {"lines": [{"point": 0, "file": "prog.c", "line": 2, "time": 1}]}
    point = (1.0, [make_stack("main:9 qsort compare:2", 1.0)])
    results = load_program(tmp_path, point, tables=tables, cells={1: {"sample_coverage": 1}})
    assert [action.name for action in results.explain().actions] == ["library_call"]


def test_each_phase_has_its_own_speedup_and_cause(tmp_path):
    explanation = load_program(tmp_path, make_two_phases(1), make_two_phases(2)).explain()
    (finding,) = explanation.of_kind("phases")
    set_up, solve = finding.data["phases"]
    assert (set_up["name"], set_up["speedup"], set_up["cause"]["name"]) == ("set_up", 1, "serial")
    assert (solve["name"], solve["speedup"]) == ("solve", 2)
    assert "solve: 300 ms (43%), speedup 2.00" in str(explanation)


def test_focus_restricts_the_time_and_the_speedup(tmp_path):
    results = load_program(tmp_path, make_two_phases(1), make_two_phases(2))
    for function in ("solve", "worker"):
        (row,) = results.explain(focus=function).summary
        assert (row.ET, row.speedup) == pytest.approx((0.3, 2))
    with pytest.raises(InputError, match=r"'slove' matches too few samples.* are mix, worker"):
        results.explain(focus="slove")


def test_focus_needs_stacks(tmp_path):
    with pytest.raises(InputError, match="needs call stacks"):
        load_program(tmp_path, (1.0, [])).explain(focus="main")


def make_thread(point, thread, **cells):
    waits = dict.fromkeys(("serial_time", "work_time", "barrier_time", "lock_time"), 0)
    return {"point": point, "thread": thread, "fork_join_time": 0} | waits | cells


@pytest.mark.parametrize(
    ("clause", "expected"),
    [
        ("schedule(static, 1000)", "Lower the chunk size, 1000,"),
        ("schedule(dynamic)", "already dynamic"),
        ("", "use schedule(static, 1)"),
    ],
)
def test_the_remedy_for_imbalance_fits_the_schedule(tmp_path, clause, expected):
    threads = [make_thread(point, 0, work_time=1, regions=1) for point in (0, 1)]
    threads.append(make_thread(1, 1, barrier_time=1, regions=1))
    region = {"point": 1, "file": "prog.c", "line": 2, "imbalance_time": 1}
    sources = {"prog.c": f"int main() {{\n#pragma omp parallel for {clause}\n"}
    tables = {"threads": threads, "regions": [region]}
    results = load_program(tmp_path, (1.0, []), (1.0, []), tables=tables, sources=sources)
    assert expected in get_main_cause(results).remedy


@pytest.mark.parametrize("has_directive", [True, False])
def test_openmp_is_mentioned_only_if_the_source_has_a_directive(tmp_path, has_directive):
    rows = ((0, 0), (1, 0), (1, 1))
    tables = {
        "threads": [make_thread(*row, serial_time=1, regions=0) for row in rows],
        "lines": [{"point": point, "file": "prog.c", "line": 2, "time": 1} for point in (0, 1)],
    }
    sources = {"prog.c": "#pragma omp parallel for\nloop" if has_directive else "\nloop"}
    point = (1.0, [make_stack("main:2", 1.0)])
    results = load_program(tmp_path, point, point, tables=tables, sources=sources)
    (cause,) = (action for action in results.explain().actions if action.name == "serial")
    assert ("-fopenmp" in cause.remedy) == ("parallel" in cause.evidence) == has_directive


def test_a_lock_inside_libc_has_its_own_remedy(tmp_path):
    call = {"point": 0, "file": "prog.c", "line": 11, "callee": "gmtime_r", "library": "libc.so.6"}
    tables = {
        "calls": [call | {"time": 1, "lock_time": 0.5}],
        "lines": [{"point": 0, "file": "libc.so.6", "library": "libc.so.6", "time": 1}],
    }
    cause = get_main_cause(load_program(tmp_path, (1.0, []), tables=tables))
    assert (cause.name, cause.place) == ("locks", "prog.c:11 (gmtime_r)")
    assert "The lock is the library's own" in cause.remedy


STACKS = st.builds(
    lambda path, seconds, thread, process, concurrency: make_stack(
        path[0], seconds, thread, process, path[1], concurrency
    ),
    st.sampled_from(
        [
            ("main:1 mix:3", ""),
            ("main:2 solve:5 mix:3", ""),
            ("worker:9 mix:3", ""),
            ("worker:8 sched_yield", ""),
            ("main:4 pthread_create", ""),
            ("main:5 qsort compare:7", ""),
            ("memcpy", ""),
            ("main:6 pthread_join", "futex"),
            ("worker:7 pthread_mutex_lock", "futex"),
            ("main:7 read", "read"),
        ]
    ),
    st.floats(0.01, 1),
    st.integers(0, 2),
    st.integers(0, 1),
    st.sampled_from([None, 1, 1.5, 2]),
)
POINTS = st.tuples(st.floats(0.1, 2), st.lists(STACKS, min_size=1, max_size=6))


@settings(max_examples=15)
@given(POINTS, POINTS)
def test_the_losses_of_any_stacks_add_up(tmp_path_factory, single, team):
    explanation = load_program(tmp_path_factory.mktemp("run"), single, team).explain()
    (loss,) = explanation.of_kind("scaling")[0].data["lost"]
    assert sum(loss["parts"].values()) == pytest.approx(loss["total"], abs=1e-5)
    assert json.loads(json.dumps(explanation.to_dict(), allow_nan=False))["findings"]
