"""Parses the report of GCC's vectorizer."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from layerprof.toolchain import gcc
from layerprof.toolchain.unit import TranslationUnit

REMARK = re.compile(r"^(.+?):(\d+):\d+: (?:optimized|missed): +(.*)$", re.MULTILINE)
# Patterns of GCC's most common reasons for not vectorizing, each with an explanation for users.
EXPLANATIONS = {
    r"nested loops|consecutive inner loops|outer.loop": "it contains another loop",
    r"control flow in loop|multiple exits": "it branches or contains another loop",
    r"clobbers memory|function calls": "it calls a function",
    r"possible dependence": "an iteration may depend on an earlier one",
    r"unsupported use in stmt": "a value is carried from one iteration to the next",
    r"number of iterations cannot be computed": "its iteration count is not known when it starts",
    r"not profitable": "the compiler expects no gain",
}


@dataclass(frozen=True)
class Loop:
    """The vectorizer's decision about one source loop."""

    file: Path
    line: int
    vector_bytes: int | None  # None if the loop was not vectorized
    remark: str
    serial_reduction: str = ""  # the dependency chain, if vector elements are summed one at a time


def find_loops(unit: TranslationUnit, function_filter: Callable[[str], bool]) -> list[Loop]:
    """Compile `unit`, and return the loops of the functions whose names pass `function_filter`.

    If a loop has several copies, the one with the widest vectors is returned.
    """
    with tempfile.TemporaryDirectory() as directory:
        report_path = Path(directory, "report")
        option = f"-fdump-tree-vect-optimized-missed={report_path}"
        unit.run_compiler(option, "-S", "-o", Path(directory, "kernel.s"))
        report = report_path.read_text("utf-8", "surrogateescape") if report_path.exists() else ""
    _, *parts = re.split(r"^;; Function .* \((\S+), funcdef_no=.*$", report, flags=re.MULTILINE)
    function_names = gcc.run_binutils("c++filt", stdin="\n".join(parts[::2])).splitlines()
    loops: dict[tuple[Path, int], Loop] = {}
    for name, remarks in zip(function_names, parts[1::2], strict=True):
        for loop in _parse_remarks(remarks) if function_filter(name) else ():
            widest = loops.setdefault((loop.file, loop.line), loop)
            if (loop.vector_bytes or 0) > (widest.vector_bytes or 0):
                loops[loop.file, loop.line] = loop
    return [loops[key] for key in sorted(loops)]


def _parse_remarks(remarks: str) -> list[Loop]:
    """Parse one function's remarks, in which a loop's reasons precede the decision."""
    loops: list[Loop] = []
    reason = ""
    for file, line, text in REMARK.findall(remarks):
        if match := re.match(r"loop vectorized using (\d+) byte", text):
            loops.append(Loop(Path(file), int(line), int(match[1]), ""))
            reason = ""
        elif "versioned for vectorization because of possible aliasing" in text:
            remark = "after a check at run time that its arrays do not overlap"
            loops[-1] = replace(loops[-1], remark=remark)
        elif text.startswith("not vectorized"):
            reason = reason or text.removeprefix("not vectorized").lstrip(":, ").rstrip(". ")
        elif text.startswith("couldn't vectorize loop"):
            loops.append(Loop(Path(file), int(line), None, _explain_reason(reason)))
            reason = ""
    return loops


def _explain_reason(reason: str) -> str:
    matches = (text for pattern, text in EXPLANATIONS.items() if re.search(pattern, reason))
    return next(matches, reason)
