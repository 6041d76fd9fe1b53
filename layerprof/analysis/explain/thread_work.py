"""Separates the work that one thread does alone from the work that threads share."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from layerprof.analysis.explain.frames import (
    THREAD_WAITS,
    Activity,
    classify_stack,
    list_user_frames,
    sum_seconds,
)
from layerprof.base.sequences import group_by
from layerprof.store.stacks import Stack

# The function and the line of each of the user's frames, outermost first. The innermost frame has
# no line, unless it is `main`, which holds a forked child's code as well as its parent's.
CallPath = tuple[tuple[str, int | None], ...]

MIN_WORKER_FRACTION = 0.02  # of all work, for a thread to count as a worker
# A path with less of a thread's time may be missing from another thread's samples by chance.
MIN_PATH_FRACTION = 0.02
MIN_COORDINATOR_WAIT_RATIO = 0.25  # of a thread's waiting time to the average worker's work
# Code runs alone if the time in which it overlaps other threads is below this fraction both of its
# own time and of the time in which a thread overlaps others.
MAX_SERIAL_OVERLAP = 0.1


class ThreadId(NamedTuple):
    process: int
    thread: int


class PathMatch(NamedTuple):
    """The call path of one thread that does the same work as another thread's."""

    path: CallPath
    suffix_length: int  # the number of innermost frames that the two have in common


def get_thread_id(stack: Stack) -> ThreadId:
    return ThreadId(stack.process, stack.thread)


def sum_by_thread(stacks: Iterable[Stack]) -> dict[ThreadId, float]:
    """Return each thread's seconds, in the order of their creation."""
    groups = group_by(stacks, get_thread_id)
    return {thread: sum_seconds(groups[thread]) for thread in sorted(groups)}


def list_workers(work: Sequence[Stack]) -> list[ThreadId]:
    """Return the threads that do a significant part of `work`, in the order of their creation."""
    min_seconds = MIN_WORKER_FRACTION * sum_seconds(work)
    return [thread for thread, seconds in sum_by_thread(work).items() if seconds >= min_seconds]


def is_coordinating(stacks: Sequence[Stack], thread: ThreadId, thread_count: int) -> bool:
    """Return whether `thread` starts a full team of other threads, and waits while they work."""
    if thread.thread:
        return False
    thread_stacks = (stack for stack in stacks if get_thread_id(stack) == thread)
    wait_seconds = sum_seconds(
        stack for stack in thread_stacks if classify_stack(stack) in THREAD_WAITS
    )
    later = (stack for stack in stacks if get_thread_id(stack) > thread)
    seconds = sum_by_thread(stack for stack in later if classify_stack(stack) is Activity.WORK)
    is_waiting = wait_seconds > MIN_COORDINATOR_WAIT_RATIO * sum(seconds.values()) / thread_count
    return len(seconds) >= thread_count and is_waiting


def get_call_path(stack: Stack) -> CallPath:
    """Return the call path of `stack`, in which recursive calls appear once."""
    *callers, leaf = list_user_frames(stack) or stack.frames[-1:]
    steps = dict.fromkeys((frame.label, frame.line) for frame in callers)
    return (*steps, (leaf.label, leaf.line if leaf.function == "main" else None))


def match_call_paths(work: Sequence[Stack], thread: ThreadId) -> dict[CallPath, list[PathMatch]]:
    """Map the other threads' call paths to those on which `thread` does the same work.

    A helper function may be called by serial code too, so only the paths with the longest common
    suffix match. Among those, the times decide whether one of them matches or all do. A path has
    no match if `thread` calls its function only while no other thread runs.
    """
    thread_stacks = [stack for stack in work if get_thread_id(stack) == thread]
    thread_paths = _group_hot_paths(thread_stacks)
    all_thread_paths = group_by(thread_stacks, get_call_path)
    team_overlap = _compute_mean_overlap(work)

    @functools.cache
    def is_serial_call(callers: CallPath) -> bool:
        groups = (all_thread_paths[p] for p in all_thread_paths if p[: len(callers)] == callers)
        return _runs_alone(list(itertools.chain(*groups)), team_overlap)

    other_paths = _group_hot_paths([stack for stack in work if get_thread_id(stack) != thread])
    paths_by_leaf = group_by(thread_paths, lambda path: path[-1])
    matches: dict[CallPath, list[PathMatch]] = {}
    for path, stacks in other_paths.items():
        lengths = {
            candidate: _count_common_suffix(path, candidate)
            for candidate in paths_by_leaf.get(path[-1], [])
        }
        if not lengths:
            continue
        lengths = {p: length for p, length in lengths.items() if not is_serial_call(p[:-length])}
        if not lengths:
            matches[path] = []
            continue
        length = max(lengths.values())
        runner_count = len(set(map(get_thread_id, stacks)))
        longest = [candidate for candidate in lengths if lengths[candidate] == length]
        expected_seconds = sum_seconds(stacks) / runner_count
        best = min(
            [longest, *([candidate] for candidate in longest)],
            key=lambda paths: abs(
                sum(sum_seconds(thread_paths[p]) for p in paths) - expected_seconds
            ),
        )
        best.sort(key=lambda candidate: -sum_seconds(thread_paths[candidate]))
        matches[path] = [PathMatch(candidate, length) for candidate in best]
    return matches


def select_exclusive_work(
    work: Sequence[Stack], thread: ThreadId, is_coordinator: bool
) -> list[Stack]:
    """Return the stacks of `thread` whose work no other thread takes part in."""
    thread_stacks = [
        stack for stack in work if get_thread_id(stack) == thread and stack.sample_count
    ]
    if any(map(is_in_region, work)):
        return [stack for stack in thread_stacks if stack.is_complete and not is_in_region(stack)]
    if is_coordinator:
        return thread_stacks
    matches = match_call_paths(work, thread)
    shared_paths = {match.path for match in itertools.chain(*matches.values())}
    other_paths = (get_call_path(stack) for stack in work if get_thread_id(stack) != thread)
    other_leaves = {path[-1] for path in other_paths}
    # Where the same function is the leaf of many cheap paths, none of them proves anything.
    matched_leaves = {path[-1] for path in matches}
    hot_paths = _group_hot_paths(thread_stacks)

    def is_exclusive(path: CallPath) -> bool:
        if path[-1] not in other_leaves:
            return True
        return path[-1] in matched_leaves and path in hot_paths and path not in shared_paths

    return [stack for stack in thread_stacks if is_exclusive(get_call_path(stack))]


def select_rotating_serial_work(work: Sequence[Stack]) -> list[Stack]:
    """Return the work that several threads do in turn, each while no other thread runs."""
    callers: defaultdict[str, set[ThreadId]] = defaultdict(set)
    for stack in work:
        for function, _ in get_call_path(stack):
            callers[function].add(get_thread_id(stack))

    def get_common_path(stack: Stack) -> CallPath:
        """The main thread reaches the common code through other functions than a worker does."""
        steps = get_call_path(stack)
        return tuple(itertools.dropwhile(lambda step: len(callers[step[0]]) < 2, steps))

    team_overlap = _compute_mean_overlap(work)
    return [
        stack
        for path, group in group_by(work, get_common_path).items()
        if path and len(set(map(get_thread_id, group))) > 1 and _runs_alone(group, team_overlap)
        for stack in group
    ]


def is_in_region(stack: Stack) -> bool:
    return any(frame.is_region for frame in stack.frames)


def _sum_overlap(stacks: Iterable[Stack]) -> float:
    """Return an upper bound on the time of `stacks` during which another thread was runnable."""
    return sum(s.seconds * min(1, 2 - 2 / s.concurrency) for s in stacks if s.concurrency)


def _compute_mean_overlap(work: Sequence[Stack]) -> float:
    return _sum_overlap(work) / max(1, len(list_workers(work)))


def _runs_alone(stacks: Sequence[Stack], team_overlap: float) -> bool:
    return _sum_overlap(stacks) < MAX_SERIAL_OVERLAP * min(sum_seconds(stacks), team_overlap)


def _group_hot_paths(stacks: Sequence[Stack]) -> dict[CallPath, list[Stack]]:
    min_seconds = MIN_PATH_FRACTION * sum_seconds(stacks)
    groups = group_by(stacks, get_call_path)
    return {path: group for path, group in groups.items() if sum_seconds(group) >= min_seconds}


def _count_common_suffix(first: CallPath, second: CallPath) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
