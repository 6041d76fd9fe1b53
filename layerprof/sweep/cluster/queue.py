"""A run's jobs, as the login node sees them: it distributes the points and stores the results."""

import dataclasses
import hashlib
import json
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from layerprof.base.errors import LayerprofError
from layerprof.base.progress import Progress
from layerprof.executors.registry import can_run_concurrently
from layerprof.plan.plan import Plan
from layerprof.plan.point import Point
from layerprof.plan.problem import Problem
from layerprof.store.dependencies import are_unchanged
from layerprof.store.point_record import PointRecord
from layerprof.store.writer import RunWriter
from layerprof.sweep.cluster import slurm
from layerprof.toolchain.compiler import Build
from layerprof.worker.catalog import Variant

MIN_POLL_INTERVAL, MAX_POLL_INTERVAL = 0.3, 15  # seconds between queries of Slurm
MAX_FAILED_POLLS = 20  # in a row
LIBRARY_FIELDS = ("library", "traced_library", "reference_library")  # of Build


class JobQueue:
    """All of its state is in files, so a later command can take over from one that was killed."""

    def __init__(self, results_directory: Path) -> None:
        # The run's name is the user's text, so it must not be part of a path in a job script.
        digest = hashlib.sha256(results_directory.name.encode()).hexdigest()[:16]
        self.directory = results_directory.resolve().parent / ".jobs" / digest
        self._spool_offsets: Counter[Path] = Counter()
        self._errors: dict[str, None] = {}
        self._is_rejoining = False  # the jobs are those of an earlier command

    def measure_points(self, plan: Plan, writer: RunWriter, progress: Progress) -> None:
        """Wait for the jobs of an earlier command, then run the points that are still missing."""
        try:
            self._is_rejoining = True
            self._wait_for_jobs(writer, progress)
            self._is_rejoining = False
            self._errors.clear()
            self._submit_jobs(plan, writer)
            self._wait_for_jobs(writer, progress)
        except KeyboardInterrupt:
            self.cancel_jobs(writer)
            raise
        if missing_count := len(plan.points) - len(writer.completed_points):
            cause = "; ".join(self._errors) or "a job failed, was pre-empted or ran out of time"
            raise LayerprofError(
                f"{missing_count} of {len(plan.points)} points did not finish: {cause}. The same "
                f"command runs them; the others are in {writer.directory}, and the logs in "
                f"{self.directory}"
            )
        self.remove_files()

    def cancel_jobs(self, writer: RunWriter | None) -> None:
        """Cancel the jobs, and pass the points that they have finished to `writer`."""
        slurm.cancel_arrays(self._list_array_ids())
        if writer:
            self._read_spools(writer)

    def remove_files(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)

    def _list_array_ids(self) -> list[str]:
        return [path.stem for path in self.directory.glob("*.array")]

    def _submit_jobs(self, plan: Plan, writer: RunWriter) -> None:
        assert plan.config.cluster
        self.directory.mkdir(parents=True, exist_ok=True)
        attempt_directory = Path(tempfile.mkdtemp(dir=self.directory))
        # The rest of a problem goes to the node that has measured a part of it.
        completed = writer.completed_points
        nodes = {p.problem: completed[p.number] for p in plan.points if p.number in completed}
        remaining: defaultdict[str | None, dict[Problem, list[Point]]] = defaultdict(dict)
        for point in plan.points:
            if point.number not in completed:
                group = remaining[nodes.get(point.problem)].setdefault(point.problem, [])
                group.append(_copy_libraries(point, attempt_directory))
        max_job_count = plan.config.cluster.jobs if can_run_concurrently(plan) else 1
        for array_index, (node, points_by_problem) in enumerate(remaining.items()):
            groups = list(points_by_problem.values())
            job_count = min(max_job_count, len(groups))
            plans, spools = [], []
            for job_index in range(job_count):
                points = [point for group in groups[job_index::job_count] for point in group]
                plans.append(dataclasses.replace(plan, points=points))
                spools.append(attempt_directory / f"{array_index}-{job_index}.jsonl")
            (self.directory / f"{slurm.submit_array(plans, spools, node)}.array").touch()

    def _wait_for_jobs(self, writer: RunWriter, progress: Progress) -> None:
        poll_interval, failed_poll_count = MIN_POLL_INTERVAL, 0
        while True:
            array_ids = self._list_array_ids()
            states = slurm.query_job_states(array_ids) if array_ids else []
            progress.advance(self._read_spools(writer))
            if states == []:
                return
            failed_poll_count = failed_poll_count + 1 if states is None else 0
            if failed_poll_count > MAX_FAILED_POLLS:
                raise LayerprofError("Slurm does not answer; the same command rejoins the jobs")
            counts = Counter(states or ()).items()
            progress.set_status("jobs: " + ", ".join(f"{count} {state}" for state, count in counts))
            time.sleep(poll_interval)
            poll_interval = min(1.1 * poll_interval, MAX_POLL_INTERVAL)

    def _read_spools(self, writer: RunWriter) -> int:
        """Handle the complete lines that are new, and return how many points they added."""
        previous_count = len(writer.completed_points)
        for spool in sorted(self.directory.glob("*/*.jsonl")):
            with spool.open("rb") as file:
                file.seek(self._spool_offsets[spool])
                for line in file:
                    if line.endswith(b"\n"):
                        self._handle_message(json.loads(line), writer)
                        self._spool_offsets[spool] += len(line)
        return len(writer.completed_points) - previous_count

    def _handle_message(self, message: dict[str, Any], writer: RunWriter) -> None:
        if "error" in message:
            self._errors[message["error"]] = None
        elif "machine" in message:
            nodes = writer.run.setdefault("nodes", {})
            if not nodes:
                writer.run |= message
            nodes[message["machine"]["node"]] = message["machine"]
            writer.save_run()
        else:
            record = PointRecord.from_dict(message["rows"])
            if self._is_rejoining and not are_unchanged(record.dependencies, writer.redactor):
                return  # a file has changed since the job ran, so the point is submitted again
            if record.result.point not in writer.completed_points:
                writer.append(record)


def _copy_libraries(point: Point, directory: Path) -> Point:
    """Return `point` with its libraries copied to `directory`.

    Nodes may not see the cache of compiled kernels, and may have no compiler.
    """

    def copy_library(library: Path) -> Path:
        if not (directory / library.name).exists():
            shutil.copy(library, directory)
        return directory / library.name

    def copy_build(build: Build) -> Build:
        copies: dict[str, Any] = {
            name: copy_library(path) for name in LIBRARY_FIELDS if (path := getattr(build, name))
        }
        return dataclasses.replace(build, **copies)

    def copy_variant(variant: Variant) -> Variant:
        copies: dict[str, Any] = {
            name: copy_build(value)
            for name, value in vars(variant).items()
            if isinstance(value, Build)
        }
        return dataclasses.replace(variant, **copies)

    return dataclasses.replace(point, variants=tuple(map(copy_variant, point.variants)))
