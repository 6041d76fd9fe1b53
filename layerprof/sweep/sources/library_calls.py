"""Sampled time in the C and C++ libraries, by calling line and called function."""

import itertools
import re
from collections.abc import Sequence

from layerprof.base.sequences import group_by
from layerprof.store.profile import OPENMP_RUNTIME
from layerprof.store.rows import CallRow
from layerprof.store.stacks import ThreadState
from layerprof.sweep.sources.call_stacks import Code, Sample
from layerprof.sweep.sources.hot_code import MIN_HOT_FRACTION
from layerprof.toolchain.symbols import (
    CodeAddress,
    Location,
    disassemble_around,
    simplify_function_name,
)

LOCK_FUNCTION = re.compile(r"lll_lock|pthread_(mutex|spin|rwlock)_|^mtx_|^f(un)?lockfile")
MAX_CALLERS = 16


def build_rows(samples: Sequence[Sample]) -> list[CallRow]:
    """Return a row of calls.csv for each hot pair of calling line and callee."""

    def sum_seconds(group: Sequence[Sample]) -> float:
        return sum(sample.stack.seconds for sample in group)

    def find_entry(group: Sequence[Sample]) -> Code:
        return _list_library_frames(max(group, key=lambda sample: sample.stack.seconds))[-1]

    def identify_call(call: tuple[Code, list[Sample]]) -> object:
        """Inlining and unrolling copy one call to many addresses."""
        caller, group = call
        return caller.location, find_entry(group).location.function or caller.address

    min_time = MIN_HOT_FRACTION * sum_seconds([s for s in samples if s.stack.is_on_cpu])
    by_caller = [(c, group) for c, group in group_by(samples, _find_caller).items() if c]
    by_caller.sort(key=lambda call: -sum_seconds(call[1]))
    calls = [
        (copies[0][0], [sample for _, group in copies for sample in group])
        for copies in group_by(by_caller, identify_call).values()
    ]
    calls = [call for call in calls if sum_seconds(call[1]) >= min_time]
    rows: dict[tuple[Location, str], CallRow] = {}
    for caller, group in sorted(calls, key=lambda call: -sum_seconds(call[1]))[:MAX_CALLERS]:
        entry = find_entry(group)
        callee = _read_call_target(caller.address) or entry.location.function
        row = rows.setdefault(
            (caller.location, callee),
            CallRow(**caller.location._asdict(), callee=callee, library=entry.library),
        )
        for sample in group:
            seconds, is_on_cpu = sample.stack.seconds, sample.stack.is_on_cpu
            functions = (callee, *(code.location.function for code in _list_library_frames(sample)))
            is_locking = any(map(LOCK_FUNCTION.search, functions))
            row.time = (row.time or 0.0) + (seconds if is_on_cpu else 0)
            is_in_kernel = sample.stack.state is ThreadState.KERNEL
            row.kernel_time = (row.kernel_time or 0.0) + (seconds if is_in_kernel else 0)
            row.blocked_time = (row.blocked_time or 0.0) + (0 if is_on_cpu else seconds)
            row.lock_time = (row.lock_time or 0.0) + (seconds if is_locking else 0)
    return list(rows.values())


def _list_library_frames(sample: Sample) -> list[Code]:
    """Return the innermost frames that are all in system libraries."""
    return list(itertools.takewhile(lambda code: code.frames[0].is_system, sample.code))


def _find_caller(sample: Sample) -> Code | None:
    """Return the frame that called a system library, unless it is OpenMP's or layerprof's."""
    index = len(_list_library_frames(sample))
    if not 0 < index < len(sample.code):
        return None
    # The observer forwards some calls, such as pthread_create.
    outer = (code for code in sample.code[index:] if not code.library.startswith("libobserver"))
    caller = next(outer, None)
    if not caller or caller.is_harness or caller.frames[0].is_system:
        return None
    return None if caller.library == OPENMP_RUNTIME else caller


def _read_call_target(caller: CodeAddress) -> str:
    """Return the function that the call instruction names, or "".

    The code that the call reaches often has no symbol, as with the processor-specific versions of
    `exp` and `memcpy`.
    """
    call = disassemble_around(*caller).previous_by_address.get(caller[1] + 1)
    name, separator, _ = call.symbol.partition("@") if call else ("", "", "")
    return simplify_function_name(name) if separator and "+0x" not in name else ""
