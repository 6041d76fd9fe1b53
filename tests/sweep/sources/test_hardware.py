"""The PAPI and perf_event paths, through the real library and the real system call."""

import os
import platform
import re
from pathlib import Path

import pytest

from layerprof import InputError
from layerprof.api.doctor import diagnose_machine
from layerprof.store.notes import Reason
from layerprof.sweep.hardware import find_hardware, probe_hardware

from ...point_tables import find_note

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the shim emulates a Skylake"),
]
PAGES_FILE = Path(__file__).with_name("pages.cpp")


@pytest.mark.parametrize("source", ["papi", "perf_event"])
def test_each_thread_is_counted_whatever_the_team_was_before(fake_counters, measure, source):
    fake_counters(source)
    all_tables = measure(
        kernels=PAGES_FILE,
        workload="pages",
        model=None,
        impl="touch",
        threads=[4, 2, 3],
        races=False,
    )
    for tables, threads in zip(all_tables, [4, 2, 3], strict=True):
        (result,) = tables["results"]
        expected = [16 * (thread + 1) for thread in range(threads)]
        assert [row["misses"] for row in tables["threads"]] == pytest.approx(expected, abs=2)
        assert result["Tmisses"] == pytest.approx(sum(expected), abs=2 * threads)
        assert result["TIC"] == sum(row["IC"] for row in tables["threads"]) > result["IC"] > 0
        assert {result[f"{name}_source"] for name in ("IC", "misses", "cycles")} == {source}


def test_threads_that_a_serial_kernel_never_wakes_add_nothing(fake_counters, measure):
    fake_counters()
    (result,) = measure(threads=2, races=False)[0]["results"]
    assert result["TIC"] == result["IC"] > 0


@pytest.mark.parametrize("source", ["papi", "perf_event"])
def test_events_that_do_not_fit_together_take_several_rounds(fake_counters, measure, source):
    fake_counters(source, slots=2)
    events = ["PAPI_BR_INS", "PAPI_BR_MSP", "PAPI_L1_ICM"]
    assert [len(group.events) for group in probe_hardware(events).groups] == [2, 2, 2, 1]
    (result,) = measure(events=events, races=False)[0]["results"]
    assert all(result[name] > 0 for name in (*events, "IC", "cycles", "PAPI_REF_CYC"))
    assert result["events_source"] == source


def test_a_native_event_is_counted(fake_counters, measure):
    fake_counters()
    (result,) = measure(events="UOPS_ISSUED:ANY", races=False)[0]["results"]
    assert result["UOPS_ISSUED:ANY"] > 0


@pytest.mark.parametrize(
    ("mode", "cause"), [("zero", "read 0"), ("forbid", "does not permit"), ("absent", "no such")]
)
def test_counters_that_do_not_count_are_not_used(fake_counters, mode, cause):
    fake_counters(mode=mode)
    assert probe_hardware(["PAPI_BR_INS"]).groups == []
    with pytest.raises(InputError, match=cause):
        find_hardware("hardware", [])


def test_an_unavailable_event_is_empty_with_a_reason(fake_counters, measure):
    fake_counters("perf_event")
    (tables,) = measure(events="PAPI_L2_TCM", races=False)
    assert "PAPI_L2_TCM" not in tables["results"][0]
    assert find_note(tables, "PAPI_L2_TCM")[0] is Reason.NO_COUNTER


def test_a_misspelt_preset_is_rejected(fake_counters):
    fake_counters()
    with pytest.raises(InputError, match="PAPI_TOT_INZ is not a PAPI preset"):
        find_hardware("auto", ["PAPI_TOT_INZ"])


def test_simulated_never_uses_hardware(fake_counters):
    fake_counters()
    assert find_hardware("simulated", []).groups == []


def test_doctor_names_the_cause_and_the_remedy(fake_counters, cli):
    fake_counters(mode="forbid")
    text = cli("doctor").stdout
    assert "does not permit" in text
    assert "perf_event_paranoid" in text or "PERFMON" in text
    assert "simulated" in text
    assert re.search(r"^  stacks +(sampled with|missing:) ", text, re.MULTILINE)


@pytest.mark.parametrize(
    ("mode", "remedy"), [("busy", "stop it"), ("unimplemented", "counters need one that has")]
)
def test_doctor_does_not_blame_the_hardware_for_a_system_call_error(fake_counters, mode, remedy):
    fake_counters(mode=mode)
    text = diagnose_machine()
    assert remedy in text
    assert "has no hardware counters" not in text


def test_a_native_event_needs_no_preset_for_instructions(fake_counters):
    fake_counters(mode="no_preset")
    hardware = probe_hardware(["UOPS_ISSUED:ANY"])
    assert hardware.get_source("PAPI_TOT_INS") == "perf_event"
    assert hardware.get_source("UOPS_ISSUED:ANY") == "papi"


@pytest.fixture
def hybrid_processor(fake_counters, monkeypatch):
    """Emulate a processor with one P-core and one E-core, and allow no other CPU."""
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    fake_counters()
    monkeypatch.setattr("layerprof.sweep.hardware.get_allowed_cpus", lambda: cpus)
    monkeypatch.setattr("layerprof.executors.pool.get_allowed_cpus", lambda: cpus)
    monkeypatch.setenv("FAKE_P_CORE", str(cpus[0]))
    monkeypatch.setenv("FAKE_E_CORE", str(cpus[1]))


@pytest.mark.usefixtures("hybrid_processor")
def test_events_that_count_on_one_kind_of_core_are_not_used():
    assert probe_hardware(["UOPS_ISSUED:ANY"]).groups == []


@pytest.mark.usefixtures("hybrid_processor")
def test_both_kinds_of_core_are_counted_if_the_kernel_lists_them(measure, monkeypatch, tmp_path):
    for kind, number in (("cpu_core", "4"), ("cpu_atom", "10")):
        directory = tmp_path / "bus/event_source/devices" / kind
        (directory / "caps").mkdir(parents=True)
        (directory / "cpus").touch()
        (directory / "type").write_text(number)
    monkeypatch.setenv("SYSFS_PATH", str(tmp_path))
    assert probe_hardware(["UOPS_ISSUED:ANY"]).get_source("UOPS_ISSUED:ANY") is None
    (tables,) = measure(kernels=PAGES_FILE, model=None, impl="touch", threads=2, races=False)
    assert tables["results"][0]["IC_source"] == "perf_event"
    assert [row["IC"] > 0 for row in tables["threads"]] == [True, True]


def test_real_counters_agree_with_valgrind(measure):
    if not probe_hardware([]).get_source("PAPI_TOT_INS"):
        pytest.skip("this machine has no hardware counters")
    real, exact = (measure(counters=c)[0]["results"][0]["IC"] for c in ("auto", "simulated"))
    assert real == pytest.approx(exact, rel=0.05)
