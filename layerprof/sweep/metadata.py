"""The content of run.json, and the fingerprint that decides whether a run can be resumed."""

import dataclasses
import datetime
import functools
import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from layerprof.base import native
from layerprof.config.commands import expand_placeholders
from layerprof.executors.capability import Capability
from layerprof.executors.registry import group_points_by_executor
from layerprof.plan.plan import Plan
from layerprof.store.columns import FORMAT
from layerprof.store.redaction import Redactor, find_secrets, is_secret_name
from layerprof.toolchain.drivers import find_driver
from layerprof.toolchain.symbols import format_source_path


def describe_run(plan: Plan) -> dict[str, Any]:
    """Return the content of run.json for a run of `plan` that starts now."""
    source_files = sorted({file for variant in plan.variants for file in variant.source_files})
    metadata: dict[str, Any] = {
        "format": FORMAT,
        "layerprof": version("layerprof"),
        "name": plan.config.name,
        "finished": False,
        "started": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        "fingerprint": compute_fingerprint(plan),
        "points": len(plan.points),
        "params": list(plan.config.params),
        "config": plan.config.model_dump(mode="json"),
        "machine": dataclasses.asdict(plan.machine),
        "build": {key: native.read_build_info()[key] for key in ("compiler", "flags")},
        "cache": plan.cache.model_dump(),
        "variants": [
            {
                "subject": variant.class_name,
                "function": variant.function,
                "name": variant.name,
                "file": format_source_path(variant.file),
            }
            for variant in plan.variants
        ],
        "sources": {
            format_source_path(file): file.read_text("utf-8", "replace") for file in source_files
        },
    }
    if not plan.has_work_amounts:
        # Readers cannot infer from the stored amounts of work which parameters change it.
        metadata["problem_params"] = plan.problem_params
    if compilers := list(filter(None, plan.config.compiler)):
        metadata["compilers"] = {
            name: find_driver(name, plan.config_directory).get_version() for name in compilers
        }
    for executor_type in group_points_by_executor(plan):
        executor_type.update_metadata(plan, metadata)
    return metadata


def build_redactor(plan: Plan) -> Redactor:
    """Return a redactor that knows the credentials in the commands, flags and parameters."""
    config = plan.config
    all_flags = (*config.flags, *config.nvcc_flags)
    command_lines = [*plan.command_lines, *((flags,) for flags in all_flags)]
    control_commands = list(filter(None, (config.prepare, config.check)))
    command_lines += [
        tuple(expand_placeholders(command, point.placeholder_values))
        for command in control_commands
        for point in plan.points
    ]
    secrets = [secret for arguments in command_lines for secret in find_secrets(arguments)]
    for name, values in config.params.items():
        texts = [value for value in values if isinstance(value, str)]
        secrets += texts if is_secret_name(name) else find_secrets(texts)
    return Redactor(plan.config_directory, secrets)


def compute_fingerprint(plan: Plan) -> str:
    """Return a digest of the config, the machine, layerprof itself, the files that parameters
    name, and the inputs that each executor lists."""
    points_by_executor = group_points_by_executor(plan)
    inputs = [
        executor_type.list_fingerprint_inputs(plan, points)
        for executor_type, points in points_by_executor.items()
    ]
    # A child process may write those files, so its check reports the ones that are inputs.
    has_child_process = any(
        Capability.CHILD_PROCESS in executor_type.declared_capabilities
        for executor_type in points_by_executor
    )
    machine = None if plan.config.cluster else dataclasses.asdict(plan.machine)
    values = sorted({value for entry in inputs for value in entry.values})
    config = plan.config.model_dump(mode="json")
    digest = hashlib.sha256(json.dumps([config, machine, values]).encode())
    binaries = {path for entry in inputs for path in entry.binaries}
    for path in sorted({*binaries, *native.get_directory().glob("l*")}):
        digest.update(ascii((path, path.stat().st_size, path.stat().st_mtime_ns)).encode())
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(_hash_package_file(path, path.stat().st_ctime_ns))
    for path in (
        *(() if has_child_process else plan.parameter_files),
        *sorted({path for entry in inputs for path in entry.files}),
    ):
        digest.update(_hash_file(path))
    return digest.hexdigest()


def _hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@functools.cache
def _hash_package_file(path: Path, change_time_ns: int) -> bytes:
    """Hash one of layerprof's own files once for each version, since a tuning has many runs."""
    return _hash_file(path)
