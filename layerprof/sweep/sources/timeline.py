"""The timeline of one call by thread, in the trace event format that Perfetto opens."""

from pathlib import PurePath
from typing import Any

from layerprof.sweep.sources.replies import OpenMPReply
from layerprof.toolchain.symbols import symbolize_all

TraceEvent = dict[str, Any]

MAX_SPANS_PER_THREAD = 500  # max_timeline_spans in harness/observer/openmp_profile.cpp


def build_timeline(reply: OpenMPReply, title: str) -> dict[str, Any]:
    """Return the first call's events: per thread, one for each region and each span of work."""
    regions_per_call = sum(region.calls for region in reply.regions) / reply.call_count
    region_count = max(1, round(regions_per_call))
    regions = reply.first_regions[:region_count]
    spans = [span for span in reply.timeline if span.region_index < len(regions)]
    spans_by_thread = [
        [span for span in spans if span.thread == thread] for thread in range(len(reply.threads))
    ]
    # The timeline ends when any thread's buffer is full, since that thread would then look idle.
    truncation_times = [
        thread_spans[-1].end
        for thread_spans in spans_by_thread
        if len(thread_spans) == MAX_SPANS_PER_THREAD
    ]
    end_time = min([regions[-1].end, *truncation_times])
    locations = symbolize_all(region.code for region in regions)

    def make_event(name: str, category: str, thread: int, start: float, end: float) -> TraceEvent:
        times = {"ts": 1e6 * (start - reply.start), "dur": 1e6 * (min(end, end_time) - start)}
        return {"name": name, "cat": category, "ph": "X", "pid": 0, "tid": thread, **times}

    events = [make_name_event("process", 0, title)]
    for thread, thread_spans in enumerate(spans_by_thread):
        events.append(make_name_event("thread", thread, f"thread {thread}"))
        visible_spans = [span for span in thread_spans if span.start < end_time]
        for index in sorted({span.region_index for span in visible_spans}):
            region = regions[index]
            file, line, function = locations[region.code]
            name = f"{PurePath(file).name}:{line}" if line else function or file
            events.append(make_event(name, "region", thread, region.start, region.end))
        events += [make_event("work", "work", thread, s.start, s.end) for s in visible_spans]
    is_complete = not truncation_times and len(regions) == region_count
    return {"traceEvents": events, "otherData": {"whole": is_complete}}


def make_name_event(scope: str, thread: int, name: str) -> TraceEvent:
    return {"name": f"{scope}_name", "ph": "M", "pid": 0, "tid": thread, "args": {"name": name}}
