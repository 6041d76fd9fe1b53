"""Slurm's commands. submitit only submits, since its job states need an accounting database."""

import hashlib
import importlib.util
import logging
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from layerprof.base.errors import InputError
from layerprof.base.log import log_duration
from layerprof.executors.registry import can_run_concurrently
from layerprof.plan.plan import Plan
from layerprof.plan.sizes import MEMORY_OVERHEAD_FACTOR
from layerprof.sweep.cluster.job import run_job

logger = logging.getLogger(__name__)

DEFAULT_JOB_BYTES = 2**29  # any site's default allocation has this much memory


def require_slurm(output_directory: Path) -> None:
    """Raise InputError unless jobs can be submitted, and can write under `output_directory`."""
    if not importlib.util.find_spec("submitit"):
        raise InputError("[cluster] needs submitit: pip install 'layerprof[cluster]'")
    if not shutil.which("sbatch"):
        raise InputError("[cluster] needs Slurm's sbatch; run this on the cluster's login node")
    path = str(output_directory.resolve())
    if not path.isprintable() or set(path) & set("%\\"):
        raise InputError(f"Slurm cannot write under {path!r}: it has a %, \\ or control character")


def submit_array(plans: list[Plan], spools: list[Path], node: str | None) -> str:
    """Submit a job array with one job for each plan, and return the array's id."""
    import submitit

    cluster = plans[0].config.cluster
    assert cluster
    cpu_count = max(point.cpu_count for plan in plans for point in plan.points)
    memory = MEMORY_OVERHEAD_FACTOR * max(
        plan.sizes[point.problem].memory for plan in plans for point in plan.points
    )
    options: dict[str, object] = {"no-requeue": True}  # a requeued job could get another node
    job_name = "layerprof"
    if not can_run_concurrently(plans[0]):
        # Slurm runs one job of this name at a time, so no two copies share the directory.
        directory = plans[0].config_directory.resolve()
        job_name += "-" + hashlib.sha256(bytes(directory)).hexdigest()[:12]
        options["dependency"] = "singleton"
    if not cluster.exclusive:
        # Slurm's CPUs are hardware threads, so the team would otherwise share half as many cores.
        options["threads-per-core"] = 1
    executor = submitit.SlurmExecutor(spools[0].parent)
    executor.update_parameters(
        job_name=job_name,
        partition=cluster.partition,
        account=cluster.account,
        constraint=cluster.constraint,
        nodelist=node,
        time=cluster.time_limit,
        exclusive=cluster.exclusive or None,
        cpus_per_task=None if cluster.exclusive else cpu_count,
        mem=f"{int(memory + DEFAULT_JOB_BYTES) >> 20}M" if memory > DEFAULT_JOB_BYTES else None,
        stderr_to_stdout=True,
        use_srun=False,  # a job step may get fewer CPUs than the job
        wckey=None,  # some sites reject the one that submitit sends by default
        additional_parameters=options,
    )
    try:
        with log_duration(logger, "sbatch of %d jobs", len(plans)):
            jobs = executor.map_array(run_job, plans, spools)
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm rejected the jobs of [cluster]: {error}") from None
    return jobs[0].job_id.partition("_")[0]


def query_job_states(array_ids: list[str]) -> list[str] | None:
    """Return the state of each unfinished job, or None if the controller does not answer."""
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%F %T %R"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    with log_duration(logger, "%s", shlex.join(command)):
        process = subprocess.run(command, capture_output=True, text=True, env=environment)
    if process.returncode:
        return None
    jobs = (line.partition(" ") for line in process.stdout.splitlines())
    return [state for array_id, _, state in jobs if array_id in array_ids]


def cancel_arrays(array_ids: list[str]) -> None:
    if array_ids:
        command = ["scancel", "--quiet", *array_ids]
        with log_duration(logger, "%s", shlex.join(command)):
            subprocess.run(command, check=False)
