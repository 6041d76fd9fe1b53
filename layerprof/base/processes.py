"""Process trees and their memory use, from /proc."""

import contextlib
import mmap
import re
from pathlib import Path


def list_process_tree(root_pid: int) -> list[int]:
    """Return `root_pid` and the IDs of all its descendants, in breadth-first order."""
    pids = [root_pid]
    for pid in pids:
        with contextlib.suppress(OSError):  # the process has exited
            for children_file in Path(f"/proc/{pid}/task").glob("*/children"):
                pids += map(int, children_file.read_text().split())
    return pids


def read_resident_memory(pid: int) -> int:
    """Return the process's resident bytes that are not file-backed, or 0 if it has exited."""
    try:
        _, resident, file_backed, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
    except (OSError, ValueError):
        return 0
    return (resident - file_backed) * mmap.PAGESIZE


def get_proportional_memory(pid: int) -> int:
    """Return the bytes that no file backs, with each page divided among the processes sharing it.

    The kernel walks the page tables for this, so it is far slower than `read_resident_memory`.
    """
    try:
        summary = Path(f"/proc/{pid}/smaps_rollup").read_text()
    except OSError:
        return 0
    sizes = dict(re.findall(r"^(Pss\w*): +(\d+)", summary, re.MULTILINE))
    return 1024 * int(sizes.get("Pss_Anon", sizes.get("Pss", 0)))
