"""Reads and validates run.json and trace.json."""

import json
from pathlib import Path
from typing import Any

from layerprof.base.errors import InputError
from layerprof.store import columns, delimited, migration

# The optional keys that readers depend on, each with its type and the type of its items.
KEY_TYPES: dict[str, tuple[type, type]] = {
    "name": (str, str),
    "params": (list, str),
    "problem_params": (list, str),
    "paired": (dict, object),
    "renamed": (dict, str),
    "config": (dict, object),
    "config.params": (dict, list),
    "config.commands": (dict, list),
    "config.captures": (dict, str),
    "config.events": (list, str),
    "config.metrics": (dict, str),
    "machine": (dict, object),
    "build": (dict, object),
    "variants": (list, dict),
    "sources": (dict, str),
}


def matches_trace(run: dict[str, Any], trace_path: Path) -> bool:
    """Return whether the trace.json at `trace_path` is finished and of the same code as `run`.

    They differ if the code was edited between the sweep and the trace. A missing file matches.
    """
    if not trace_path.exists():
        return True
    try:
        trace = json.loads(trace_path.read_bytes())
        is_same_code = run["fingerprint"].startswith(trace.get("sweep", trace["fingerprint"]))
        return bool(is_same_code and trace.get("finished", True))
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def get_commands(run: dict[str, Any]) -> dict[str, list[str]]:
    """Return the command lines of a run by variant name, or nothing if it swept no program."""
    return dict(run.get("config", {}).get("commands", {}))


def read_run(path: Path) -> dict[str, Any]:
    """Return the content of a run file, migrated to the current format."""
    text = delimited.read_text(path)
    try:
        run = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(run, dict) or not isinstance(run.get("format"), int):
        raise InputError(f"{path} was not written by layerprof: it has no format number")
    if run["format"] > columns.FORMAT:
        raise InputError(
            f"{path} has format {run['format']}, and this layerprof reads formats up to "
            f"{columns.FORMAT}; upgrade to layerprof {run.get('layerprof', 'of a later release')}"
        )
    for key, (kind, item_kind) in KEY_TYPES.items():
        value: Any = run
        for component in key.split("."):
            value = value.get(component, kind() if key.endswith(component) else {})
        items = value.values() if isinstance(value, dict) else value
        if not isinstance(value, kind) or not all(isinstance(item, item_kind) for item in items):
            raise InputError(f"{path} is damaged: {key} = {str(value)[:80]} is not valid")
    name = run.get("name", "unnamed")
    if "/" in name or not name.strip(" .") or not name.isprintable():
        raise InputError(f"{path} is damaged: name = {name[:80]!r} cannot name a directory")
    return migration.migrate_run(run)
