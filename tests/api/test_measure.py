import json
import subprocess
import sys
import threading
import time

import pytest

import layerprof


def run_busy_loop(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


def test_existing_and_short_lived_threads_are_counted():
    may_start, done, may_exit = threading.Event(), threading.Event(), threading.Event()
    existing_thread = threading.Thread(
        target=lambda: (may_start.wait(), run_busy_loop(0.1), done.set(), may_exit.wait())
    )
    existing_thread.start()

    def call():
        may_start.set()
        new_thread = threading.Thread(target=run_busy_loop, args=[0.2])
        new_thread.start()
        new_thread.join()
        done.wait()
        return "result"

    measurement = layerprof.measure(call)
    may_exit.set()
    existing_thread.join()
    assert measurement.value == "result"
    assert measurement.cpu_time >= 0.3
    assert measurement.user_time + measurement.kernel_time == pytest.approx(measurement.cpu_time)
    by_thread = measurement.threads.set_index("tid")["cpu_time"]
    assert by_thread.index[0] == threading.get_native_id()
    assert by_thread.iloc[0] < 0.05
    assert by_thread[existing_thread.native_id] == pytest.approx(0.1, abs=0.04)
    assert by_thread.sum() == pytest.approx(measurement.cpu_time, rel=0.05)


def test_values_are_per_call():
    measurement = layerprof.measure(run_busy_loop, 0.02, repeat=5)
    assert measurement.reps == 5
    assert measurement.threads["cpu_time"][0] == pytest.approx(0.02, rel=0.5)
    assert measurement.df["ET"][0] == measurement.ET >= 0.02


def test_an_error_propagates_and_bad_arguments_are_rejected():
    with pytest.raises(ZeroDivisionError):
        layerprof.measure(lambda: 1 / 0)
    with pytest.raises(layerprof.InputError, match="needs something to call"):
        layerprof.measure(3)
    with pytest.raises(layerprof.InputError, match="repeat = 0"):
        layerprof.measure(print, repeat=0)


PAGES = 5000
# Two threads touch fresh pages, which the fake counters report as misses.
TOUCH_PAGES_SCRIPT = f"""
import json, mmap, threading, layerprof
def touch():
    with mmap.mmap(-1, {PAGES} * mmap.PAGESIZE) as fresh:
        fresh.madvise(mmap.MADV_NOHUGEPAGE)
        fresh[::mmap.PAGESIZE] = bytes({PAGES})
def call():
    other = threading.Thread(target=touch)
    other.start(), touch(), other.join()
measurement = layerprof.measure(call, repeat=2)
texts = {{"text": repr(measurement), "page": measurement._repr_html_()}}
print(json.dumps(vars(measurement) | texts))
"""


def measure_in_subprocess():
    process = subprocess.run(
        [sys.executable, "-c", TOUCH_PAGES_SCRIPT], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


@pytest.mark.slow
def test_hardware_counts_cover_all_threads(fake_counters):
    fake_counters("perf_event")
    measurement = measure_in_subprocess()
    assert {measurement[f"{name}_source"] for name in ("IC", "cycles", "misses")} == {"perf_event"}
    assert measurement["Tmisses"] == pytest.approx(2 * PAGES, rel=0.02)


@pytest.mark.parametrize("mode", ["forbid", "zero"])
@pytest.mark.slow
def test_an_unavailable_count_is_none_and_has_a_note(mode, fake_counters):
    fake_counters("perf_event", mode)
    measurement = measure_in_subprocess()
    assert (measurement["TIC"], measurement["Tmisses"], measurement["cycles_source"]) == (
        None,
        None,
        "estimated",
    )
    assert measurement["page_faults"] == pytest.approx(2 * PAGES, rel=0.02)
    for text in (measurement["text"], measurement["page"]):
        assert "No IC: " in text
        assert "Cycles are estimated" in text


MANY_THREADS_SCRIPT = """
import os, resource, sys, threading, layerprof
layerprof.measure(int)
for _ in range(100):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
resource.setrlimit(resource.RLIMIT_NOFILE, (int(sys.argv[1]),) * 2)
before = os.listdir("/proc/self/fd")
measurement = layerprof.measure(lambda: open(os.devnull).close())
assert os.listdir("/proc/self/fd") == before
print(measurement)
"""


@pytest.mark.parametrize("limit", [20, 100, 310])
@pytest.mark.slow
def test_too_few_descriptors_lose_counts_but_leak_nothing(limit, fake_counters):
    fake_counters("perf_event")
    command = [sys.executable, "-c", MANY_THREADS_SCRIPT, str(limit)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "Too many open files" in process.stdout
