"""Finds which hardware events really count on this machine, and through which source."""

from dataclasses import dataclass, field

from layerprof.base import native
from layerprof.base.errors import InputError
from layerprof.base.machine import get_allowed_cpus
from layerprof.base.sequences import select_evenly
from layerprof.worker.process import Worker, WorkerError
from layerprof.worker.replies import CounterFault, CounterGroup, parse_probe_reply

PAPI_LIBRARY = "libpapi_source.so"
MAX_PROBED_CPUS = 32
EVENT_COLUMNS = {
    "PAPI_TOT_INS": "IC",
    "PAPI_TOT_CYC": "cycles",
    "PAPI_L1_DCM": "misses",
    "PAPI_REF_CYC": "PAPI_REF_CYC",
}
REQUIRED_EVENTS = ("PAPI_TOT_INS", "PAPI_TOT_CYC", "PAPI_L1_DCM")  # for counters = "hardware"


@dataclass
class Hardware:
    """The hardware counters that work. By default there are none."""

    groups: list[CounterGroup] = field(default_factory=list)
    # For each event that no source counts: each source's fault.
    faults: dict[str, dict[str, CounterFault]] = field(default_factory=dict)

    def get_source(self, event: str) -> str | None:
        return next((group.source for group in self.groups if event in group.events), None)

    def has_counter(self, column: str) -> bool:
        return any(self.get_source(e) for e, name in EVENT_COLUMNS.items() if name == column)

    def describe_faults(self, event: str) -> str:
        return ", ".join(f"{source}: {fault.text}" for source, fault in self.faults[event].items())

    @property
    def libraries(self) -> tuple[str, ...]:
        """The libraries that a worker must load to read the counters."""
        uses_papi = any(group.source == "papi" for group in self.groups)
        return (str(native.get_directory() / PAPI_LIBRARY),) if uses_papi else ()


def find_hardware(counters: str, events: list[str]) -> Hardware:
    """Return the counters for a config's `counters` and `events`. Raises InputError."""
    if counters in ("simulated", "time"):
        return Hardware()
    hardware = probe_hardware(events)
    for event in events:
        if any(fault.unknown_event for fault in hardware.faults.get(event, {}).values()):
            raise InputError(
                f"events: {event} is not a PAPI preset; `papi_avail` lists the choices"
            )
    for event in [*REQUIRED_EVENTS, *events] if counters == "hardware" else ():
        if not hardware.get_source(event):
            raise InputError(
                f'counters = "hardware", but {event} does not count here '
                f"({hardware.describe_faults(event)}). `layerprof doctor` has the remedy; "
                '"auto" falls back on simulated counts'
            )
    return hardware


def probe_hardware(events: list[str]) -> Hardware:
    """Try the standard events and `events` through PAPI, and those that fail through perf_event."""
    hardware = Hardware()
    faults: dict[str, dict[str, CounterFault]] = {e: {} for e in (*EVENT_COLUMNS, *events)}
    for source in ("papi", "perf_event"):
        with Worker() as worker:
            load_fault = _load_papi(worker) if source == "papi" else None
            for event in faults:
                if hardware.get_source(event):
                    continue
                fault = load_fault or probe_events(worker, source, (event,))
                if not fault and event not in EVENT_COLUMNS:
                    fault = _verify_source(worker, source)
                if fault:
                    faults[event][source] = fault
                else:
                    _add_to_group(hardware.groups, worker, source, event)
    hardware.faults = {
        e: by_source for e, by_source in faults.items() if not hardware.get_source(e)
    }
    return hardware


def probe_events(
    worker: Worker, source: str, events: tuple[str, ...], require_uniform_cores: bool = False
) -> CounterFault | None:
    """Count a known workload on each CPU, and return the fault if `events` do not count together.

    Some virtual machines accept any event and then count nothing, and some events count on only one
    kind of core.
    """
    cpus = select_evenly(sorted(get_allowed_cpus()), MAX_PROBED_CPUS)
    arguments = {"source": source, "events": events, "cpus": cpus}
    try:
        reply = parse_probe_reply(worker.send_request("probe", arguments))
    except WorkerError as error:
        return CounterFault(str(error))
    if isinstance(reply, CounterFault):
        return reply
    if require_uniform_cores and reply.is_hybrid:
        return CounterFault("the cores are of two kinds")
    for cpu, counts in zip(cpus, reply.counts, strict=True):
        for event, count in zip(events, counts, strict=True):
            min_count = 1 if event == "PAPI_L1_DCM" else reply.cache_line_count
            if event in EVENT_COLUMNS and count < min_count:
                location = f" on CPU {cpu}" if cpu != cpus[0] else ""
                return CounterFault(f"{event} read {count:.0f} over known work{location}")
    return None


def _load_papi(worker: Worker) -> CounterFault | None:
    library = native.get_directory() / PAPI_LIBRARY
    if not library.exists():
        return CounterFault("layerprof was built without PAPI")
    try:
        worker.load_library(library)
    except WorkerError as error:
        return CounterFault(str(error))
    return None


def _verify_source(worker: Worker, source: str) -> CounterFault | None:
    """Verify `source` by counting instructions, since a user's event may correctly count zero.

    PAPI lacks that preset on processors that are newer than itself. perf_event's count then serves,
    unless there are two kinds of core, of which PAPI may count only one.
    """
    events = ("PAPI_TOT_INS",)
    fault = probe_events(worker, source, events)
    if fault and not probe_events(worker, "perf_event", events, require_uniform_cores=True):
        return None
    return fault


def _add_to_group(groups: list[CounterGroup], worker: Worker, source: str, event: str) -> None:
    """Add `event` to the first group that can count it too, or else to a new group."""
    for index, group in enumerate(groups):
        if group.source == source and not probe_events(worker, source, (*group.events, event)):
            groups[index] = CounterGroup(source, (*group.events, event))
            return
    groups.append(CounterGroup(source, (event,)))
