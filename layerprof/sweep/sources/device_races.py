"""Checks a GPU kernel's memory accesses and shared-memory races with compute-sanitizer."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.cuda import CudaExecutor
from layerprof.store.notes import Note, Reason
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources.race_result import RaceCheckResult
from layerprof.worker.process import WorkerError

SANITIZER = "compute-sanitizer"
COMMON_OPTIONS = ("--xml", "--show-backtrace=device", "--report-api-errors=no")
# The options of each run. The padding separates allocations that would otherwise be adjacent.
TOOL_OPTIONS = {"memcheck": ("--padding=256",), "racecheck": ()}


class DeviceRaceCheck(Source):
    """Fills `race_check`. For a point that has already failed, it adds the cause if it can."""

    stage = Stage.VERIFY
    requires = Capability.DEVICE
    fills = ("race_check",)

    def is_enabled(self) -> bool:
        return self.config.races

    def measure(self, executor: Executor, result: PointResult) -> None:
        assert isinstance(executor, CudaExecutor)
        for tool in TOOL_OPTIONS:
            if not (check := self._run_tool(executor, tool)).passed:
                break
        result.row.race_check = check.status.value
        if check.faults:
            result.fail(check.faults[0])
        elif check.incomplete_reason and result.ok:
            result.add_note(check.incomplete_reason.for_columns("race_check"))

    def _run_tool(self, executor: CudaExecutor, tool: str) -> RaceCheckResult:
        if not (program := shutil.which(SANITIZER)):
            return RaceCheckResult((), Reason.NO_CUDA_TOOL.make_note(tool=SANITIZER))
        report_file = self.scratch_directory / f"{tool}-{executor.point.number}.xml"
        options = [f"--tool={tool}", *TOOL_OPTIONS[tool], *COMMON_OPTIONS, f"--save={report_file}"]
        failure = None
        try:
            executor.run_under_tool([program, *options], call_count=1)
        except WorkerError as error:
            failure = error.to_gap_note(f"under {SANITIZER}'s {tool}")
        return evaluate_report(report_file, failure)


def evaluate_report(report_file: Path, failure: Note | None = None) -> RaceCheckResult:
    """Return the result in compute-sanitizer's XML report. `failure` is why its run ended early."""
    try:
        records = ElementTree.parse(report_file).findall("record")
    except (OSError, ElementTree.ParseError):
        unreadable = Reason.PASS_FAILED.make_note(detail=f"{SANITIZER} wrote no readable report")
        return RaceCheckResult((), failure or unreadable)
    faults, tool_error = [], None
    for record in records:
        if detail := _describe_race(record) or _describe_access(record):
            faults.append(Reason.DEVICE_FAULT.make_note(detail=detail))
        elif record.find("what/source") is None:
            text = record.findtext("what/text", "an error")
            tool_error = Reason.PASS_FAILED.make_note(detail=f"{SANITIZER} reported: {text}")
    return RaceCheckResult(tuple(faults), tool_error or failure)


def _describe_race(record: ElementTree.Element) -> str:
    """Return "" for a race in code without line tables, which is a library's and not the user's.

    A race within one warp is only a warning to racecheck. It counts here, because a warp's threads
    are scheduled independently.
    """
    accesses = [*record.findall("what/source"), *record.findall("what/destination")[:1]]
    if not any(access.findtext("where/path") for access in accesses):
        return ""
    return "a race on shared memory between " + " and ".join(
        f"a {access.findtext('direction', '').lower()} {_format_location(access)}"
        for access in accesses
    )


def _describe_access(record: ElementTree.Element) -> str:
    if record.find("where") is None:
        return ""
    return f"a fault {_format_location(record)}: {record.findtext('what/text')}"


def _format_location(element: ElementTree.Element) -> str:
    if path := element.findtext("where/path"):
        return f"at {Path(path).name}:{element.findtext('where/line')}"
    return f"in {element.findtext('where/func', 'a kernel')}"
