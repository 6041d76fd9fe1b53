"""The report's sections on the machine, the method of measurement and the config."""

import json
from collections.abc import Mapping
from typing import Any

from layerprof.base.units import format_bytes
from layerprof.render.graphs import footnotes
from layerprof.store import columns
from layerprof.store.run_data import RunData

SOURCE_DESCRIPTIONS = {
    "papi": "the processor's own counters, in user mode, read through PAPI",
    "perf_event": "the processor's own counters, in user mode, read through perf_event",
    "translated": "counted by binary translation, per thread, in the machine code that was timed "
    "and its libraries, without spinning",
    "valgrind": "counted by Valgrind, per thread, on the machine code that was timed",
    "blocks": "counted by basic block, per thread, in the machine code that was timed, without "
    "libraries",
    "simulated": "simulated, by passing each thread's loads and stores through a cache model",
    "estimated": "estimated, as the thread's user CPU time × the measured clock",
    "extrapolated": "extrapolated, as thread 0's count × the thread count, which is wrong when "
    "threads do unequal work",
    "projected": "projected, not measured: the range of an oversubscribed point's ET with a core "
    "for each thread. The low end is the simulated critical path at the speed of one thread, and "
    "the high end adds the most that the cores may cost each other",
}
DERIVED_COLUMNS = ("CPI", "CT", "speedup", "efficiency", "vs_baseline")


def describe_machine(data: RunData) -> dict[str, str]:
    """Return the known properties of the machine and the build, by label."""
    machine = data.run.get("machine", {})
    is_prebuilt = any(subject.is_prebuilt for subject in data.subjects)
    build = {} if is_prebuilt else data.run.get("build", {})
    memory = machine.get("memory")
    entries = {
        "Nodes": ", ".join(data.df["node"].dropna().unique()) or machine.get("node"),
        "Processor": machine.get("cpu"),
        "Cores": machine.get("cores"),
        "CPUs": machine.get("cpus"),
        "Usable CPUs": machine.get("usable_cpus"),
        "Caches": _format_caches(machine.get("caches")),
        "Memory": format_bytes(memory) if isinstance(memory, int) else memory,
        "System": machine.get("system"),
        "Compiler": build.get("compiler"),
        "Flags": build.get("flags"),
    }
    return {label: str(value) for label, value in entries.items() if value}


def _format_caches(levels: Any) -> str:
    """Format the cache `levels` from run.json, ignoring malformed entries."""
    if not isinstance(levels, Mapping):
        return ""
    return "; ".join(
        f"{name.upper()} {format_bytes(level['size'])}, {level.get('ways')} ways, "
        f"{level.get('line')} B lines"
        for name, level in levels.items()
        if isinstance(level, Mapping) and isinstance(level.get("size"), int)
    )


def describe_method(data: RunData) -> dict[str, str]:
    """Return how the values of each non-empty column were obtained, by column name."""

    def has_values(*names: str) -> bool:
        return bool(data.df[list(names)].notna().any(axis=None))

    entries = {"ET": "measured, per call; the table has no intervals"}
    if has_values("ET_low"):
        entries["ET"] = (
            "measured, with nothing instrumented. Points that are compared are timed in turn, in "
            "rounds, and each round in a fresh process. ET is the median over the rounds that "
            "other work did not disturb, and ET_low to ET_high its 95% interval"
        )
    if has_values("ET_projected_high"):
        entries["~projected"] = SOURCE_DESCRIPTIONS[columns.PROJECTED]
    for name in filter(has_values, ("IC", "misses", "cycles")):
        methods = (SOURCE_DESCRIPTIONS.get(source, source) for source in data.get_sources(name))
        entries[name] = "; or ".join(methods) or footnotes.UNKNOWN_SOURCE_LABEL.lower()
    if has_values("TIC", "Tmisses"):
        is_extrapolated = (data.df["totals"] == "extrapolated").any()
        entries["TIC, Tmisses"] = (
            SOURCE_DESCRIPTIONS["extrapolated"] if is_extrapolated else "summed over all threads"
        )
    if has_outer_misses := has_values("L2_misses", "L3_misses"):
        method = SOURCE_DESCRIPTIONS[columns.SIMULATED]
        entries["L2_misses, L3_misses"] = f"{method}, and summed over all threads"
    if has_outer_misses or columns.SIMULATED in data.get_sources("misses"):
        entries["Simulated caches"] = _format_caches(data.run.get("cache"))
    formulas = {name: columns.DERIVED[name] for name in DERIVED_COLUMNS} | data.metrics
    entries |= {name: f"= {formula}" for name, formula in formulas.items() if has_values(name)}
    return {name: text for name, text in entries.items() if text}


def format_config(data: RunData) -> list[str]:
    """Return a line `key = value` for each config key that has a value."""
    return [
        f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in data.run.get("config", {}).items()
        if value not in (None, [], {})
    ]
