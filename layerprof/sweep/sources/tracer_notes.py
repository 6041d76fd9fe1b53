"""Converts the findings in a tracer's reply into notes."""

from collections import Counter
from pathlib import Path

from layerprof.plan.point import Point
from layerprof.store.columns import UNNAMED_MEMORY
from layerprof.store.notes import Note, Reason
from layerprof.sweep.sources.tracer_reply import AccessSite, Fault, TraceReply, TraceStatus
from layerprof.toolchain import uninstrumented
from layerprof.toolchain.loop_order import LoopNest, map_addresses_to_nests
from layerprof.toolchain.symbols import symbolize_addresses

STRAY_WRITE_ACTIONS = {
    "overrun": "writes past the end of {}",
    "underrun": "writes before the start of {}",
    "input_write": "writes to {}, which it should only read,",
}
# False sharing is reported if it exceeds both of these fractions, of misses and of accesses.
MIN_FALSE_SHARING_PER_MISS = 0.05
MIN_FALSE_SHARING_PER_ACCESS = 0.001
# Simulated misses are withheld if reordered loops make more than this fraction of the accesses.
MAX_REORDERED_FRACTION = 0.01


def make_unfinished_note(reply: TraceReply) -> Note | None:
    """Return why the trace did not reach the end of the call, or None if it did."""
    if stop_reason := reply.stop_reason:
        if stop_reason.kind == "uninstrumented_code":
            return uninstrumented.make_stop_note(stop_reason.library, stop_reason.symbol)
        return Reason.NOT_FOLLOWED.make_note(construct=stop_reason.construct_name)
    if reply.status is TraceStatus.CRASHED:
        detail = describe_crash(reply) or "the call crashed in the simulation"
        return Reason.PASS_FAILED.make_note(detail=detail)
    return None if reply.is_finished else Reason.TOO_LONG.make_note(verb="trace")


def make_reordering_note(point: Point, reply: TraceReply) -> Note | None:
    """Return a note if the timed code makes many of the traced accesses in a different order."""
    sites = reply.sites.values()
    accesses_by_nest: Counter[LoopNest] = Counter()
    for build in point.builds:
        if not build.reordered_nests:
            continue
        module = str(build.traced_library)
        accesses = {site.address: site.accesses for site in sites if site.module == module}
        nests = map_addresses_to_nests(module, accesses or [0], build.reordered_nests)
        for address, nest in nests.items():
            accesses_by_nest[nest] += accesses[address]
    if accesses_by_nest.total() <= MAX_REORDERED_FRACTION * sum(site.accesses for site in sites):
        return None
    return Reason.REORDERED_LOOPS.make_note(location=accesses_by_nest.most_common(1)[0][0])


def describe_crash(reply: TraceReply) -> str | None:
    """Return the thread, signal and last access of a crash, or None if the reply has none."""
    if not (crash := reply.crash):
        return None
    location = format_site(reply.sites[crash.site])
    return f"thread {crash.thread} crashed ({crash.signal}) after its access at {location}"


def make_miss_notes(reply: TraceReply) -> list[Note]:
    """Return the notes that qualify the misses of a finished trace."""
    notes = [note] if (note := make_false_sharing_note(reply)) else []
    if reply.has_dynamic_schedule:
        notes.append(Reason.DYNAMIC_SCHEDULE.make_note())
    return notes


def is_false_sharing_frequent(sharing_count: int, miss_count: int, access_count: int) -> bool:
    """Return whether false sharing is frequent enough to be reported."""
    return sharing_count > max(
        MIN_FALSE_SHARING_PER_MISS * miss_count, MIN_FALSE_SHARING_PER_ACCESS * access_count
    )


def make_false_sharing_note(reply: TraceReply) -> Note | None:
    """Name the tensor, threads and line of a finished trace's false sharing, if frequent."""
    miss_count = sum(thread.misses for thread in reply.threads)
    access_count = sum(thread.accesses for thread in reply.threads)
    sharing_count = sum(thread.false_sharing for thread in reply.threads)
    if not is_false_sharing_frequent(sharing_count, miss_count, access_count):
        return None
    misses_by_tensor: Counter[str] = Counter()
    for site in reply.sites.values():
        misses_by_tensor[site.tensor] += site.false_sharing
    tensor, tensor_miss_count = misses_by_tensor.most_common(1)[0]
    tensor_sites = (site for site in reply.sites.values() if site.tensor == tensor)
    worst_site = max(tensor_sites, key=lambda site: site.false_sharing)
    first_thread, second_thread = sorted((worst_site.thread, worst_site.other_thread))
    return Reason.FALSE_SHARING.make_note(
        tensor=UNNAMED_MEMORY.get(tensor, tensor),
        fraction=tensor_miss_count / miss_count,
        first=first_thread,
        second=second_thread,
        location=format_site(worst_site),
    )


def make_fault_note(reply: TraceReply, fault: Fault) -> Note:
    """Return the note for a race or a stray write."""
    tensor = UNNAMED_MEMORY.get(fault.tensor, fault.tensor)
    location = format_site(reply.sites[fault.site])
    if fault.kind != "race":
        action = STRAY_WRITE_ACTIONS[fault.kind].format(tensor)
        return Reason.STRAY_WRITE.make_note(thread=fault.thread, action=action, location=location)
    assert fault.other_site is not None
    return Reason.RACE.make_note(
        tensor=tensor,
        element="it" if fault.element is None else f"element {fault.element}",
        thread=fault.thread,
        action=fault.action,
        location=location,
        other_thread=fault.other_thread,
        other_action=fault.other_action,
        other_location=format_site(reply.sites[fault.other_site]),
    )


def format_site(site: AccessSite) -> str:
    """Return "file:line", or the library's name if the site has no line."""
    file, line, _ = symbolize_addresses(site.module, (site.address,))[site.address]
    return f"{Path(file).name}:{line}" if line else file
