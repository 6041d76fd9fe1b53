"""A validated config with its points."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from layerprof.base import limits
from layerprof.base.errors import InputError, format_choices, make_choice_error
from layerprof.base.machine import Machine, detect_machine, read_available_memory
from layerprof.config.cache import Cache
from layerprof.config.pickled import get_import_path
from layerprof.config.sweep import Sweep
from layerprof.config.trace import TraceOptions
from layerprof.plan.notebook_kernels import NotebookKernels
from layerprof.plan.point import Point
from layerprof.plan.problem import Problem, Size, WorkloadSettings
from layerprof.plan.sizes import compute_sizes, require_memory
from layerprof.plan.subjects import PROBLEM_TYPES
from layerprof.plan.subjects.program import locate_program
from layerprof.plan.variants import VariantRegistry, VariantsByImpl
from layerprof.store.columns import CUDA
from layerprof.worker.catalog import Variant, get_builtin_catalog

T = TypeVar("T")

ALL_ISAS = ["avx512", "avx2", "sse4", "neon", "scalar"]


@dataclass(frozen=True)
class Plan:
    config: Sweep
    config_directory: Path  # workers run there, so a parameter can name a file beside the config
    machine: Machine
    cache: Cache  # the config's, completed with the machine's
    points: list[Point]  # those of one problem are adjacent
    sizes: dict[Problem, Size]
    trace: TraceOptions | None = None  # set if the points are traced instead of timed
    import_path: list[str] = field(default_factory=get_import_path)  # of Python workers

    def is_oversubscribed(self, point: Point) -> bool:
        return point.cpu_count > self.machine.usable_cpus

    @functools.cached_property
    def variants(self) -> list[Variant]:
        return list({v.key: v for point in self.points for v in point.variants}.values())

    @property
    def problem_params(self) -> list[str]:
        """The parameters that determine the problem, as opposed to how a variant computes it."""
        columns = {name for problem in self.sizes for name in problem.get_columns()}
        return [name for name in self.config.params if name in columns]

    @property
    def has_work_amounts(self) -> bool:
        """Whether the problems state their flops or items, which show when their size differs."""
        return any(size.flops or size.items for size in self.sizes.values())

    @property
    def parameter_files(self) -> list[Path]:
        """The files that the values of parameters name."""
        values = itertools.chain.from_iterable(self.config.params.values())
        return self._find_files(value for value in values if isinstance(value, str))

    @property
    def command_lines(self) -> list[tuple[str, ...]]:
        """The distinct commands that the points run."""
        return list(dict.fromkeys(filter(None, (tuple(p.command_line) for p in self.points))))

    @property
    def program_files(self) -> list[Path]:
        """The programs, and the files that their arguments name."""
        commands = self.command_lines
        programs = {locate_program(command[0], self.config_directory) for command in commands}
        arguments = (argument for command in commands for argument in command[1:])
        return sorted({*programs, *self._find_files(arguments)})

    def _find_files(self, names: Iterable[str]) -> list[Path]:
        paths = (self.config_directory / name for name in names)
        # Path.is_file would raise on a name that is too long.
        return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113


def make_plan(
    config: Sweep,
    config_directory: Path,
    notebook: NotebookKernels | None = None,
    *,
    trace: TraceOptions | None = None,
    local: bool = True,
    allow_unused_params: bool = False,
    precompile: bool = True,
) -> Plan:
    """Compile the config's kernels, and expand its axes into points. Raises InputError.

    If `local` is false, the points run on other machines, so this one's memory and instruction sets
    are no limit. `allow_unused_params` is for a config that was narrowed to some of its variants.
    `precompile` caches precompiled headers, which pays off only for flags that are used again.
    """
    machine = detect_machine()
    traced = bool(trace) or config.races or config.counters != "time"
    notebook = notebook or NotebookKernels()
    registry = VariantRegistry(config, config_directory, traced, notebook, precompile)
    selections = registry.select_variants(_list_problems(config, registry.settings))
    variants = [v for by_impl in selections.values() for group in by_impl.values() for v in group]
    if trace and (name := next((v.name for v in variants if not v.is_native), None)):
        raise InputError(f"a trace needs a kernel's source, so {name} cannot be traced")
    if not (allow_unused_params or registry.placeholders):
        _require_params_used(config, variants, registry.settings)
    combinations = _collect_within_limit(_expand_axes(config, registry, selections, machine, local))
    points = [Point(number, *values) for number, values in enumerate(combinations)]
    if trace:
        points = _select_traced_points(config, points)
    sizes = compute_sizes(list(selections), registry.user_builds, config_directory)
    if local:
        largest = max(sizes, key=lambda problem: sizes[problem].memory)
        require_memory(largest, sizes[largest], read_available_memory())
    cache = config.cache.with_machine_defaults(machine)
    return Plan(config, config_directory, machine, cache, points, sizes, trace)


def list_default_thread_counts(machine: Machine) -> list[int]:
    """Return the powers of two, and the numbers of cores and CPUs, up to the usable CPUs."""
    cpu_count = machine.usable_cpus
    counts = {2**exponent for exponent in range(cpu_count.bit_length())}
    counts |= {machine.performance_cores, machine.cores, cpu_count}
    return sorted(count for count in counts if count <= cpu_count)


def _list_problems(config: Sweep, settings: WorkloadSettings) -> list[Problem]:
    by_type = (_collect_within_limit(cls.from_config(config, settings)) for cls in PROBLEM_TYPES)
    return next(filter(None, by_type))


def _collect_within_limit(items: Iterator[T]) -> list[T]:
    collected = list(itertools.islice(items, limits.POINTS + 1))
    if len(collected) > limits.POINTS:
        raise InputError(f"the sweep exceeds the limit of {limits.POINTS:,} points; split it")
    return collected


def _select_traced_points(config: Sweep, points: list[Point]) -> list[Point]:
    # Simulated threads do not wait, and a trace starts cold, so these axes would only repeat it.
    first_values = (config.wait_policy[0], config.caches[0])
    return [
        point
        for point in points
        if (point.wait_policy, point.caches) == first_values
        and point.threads <= limits.SIMULATED_THREADS
    ]


def _require_params_used(
    config: Sweep, variants: list[Variant], settings: WorkloadSettings
) -> None:
    used_names = {name for v in set(variants) for name in (*v.params, *settings.get(v.kind, ()))}
    for name in config.params:
        if name not in used_names:
            hint = "; they take no parameters"
            hint = format_choices(name, sorted(used_names)) if used_names else hint
            raise InputError(f"params.{name} is read by none of the chosen variants{hint}")


def _expand_axes(
    config: Sweep,
    registry: VariantRegistry,
    selections: dict[Problem, VariantsByImpl],
    machine: Machine,
    local: bool,
) -> Iterator[tuple[Any, ...]]:
    """Yield each Point's fields but its number. An axis multiplies only the variants it affects."""
    configured_isas = _resolve_isas(config, local)
    default_threads = [1] if config.ranks else list_default_thread_counts(machine)
    rank_counts: Iterable[int | None] = config.ranks or (None,)
    for problem, by_impl in selections.items():
        for impl, variants in by_impl.items():
            param_names = {name for variant in variants for name in variant.params}
            param_sets = _collect_within_limit(config.iter_param_combinations(param_names))
            for flags, compiled in registry.list_compiled_forms(variants):
                follows_isa = any(variant.follows_isa for variant in compiled)
                isas = configured_isas if follows_isa else [_get_fixed_isa(compiled)]
                wait_policies, binds = config.wait_policy, config.bind
                thread_counts = config.threads or default_threads
                if not all(variant.uses_cpu_threads for variant in compiled):
                    wait_policies, binds, thread_counts = wait_policies[:1], binds[:1], [1]
                axes = (wait_policies, binds, config.caches, rank_counts, thread_counts)
                for isa, params, *settings, threads in itertools.product(isas, param_sets, *axes):
                    yield (problem, impl, compiled, threads, isa, flags, params, *settings)


def _resolve_isas(config: Sweep, local: bool) -> list[str]:
    """Unless `local`, "best" stays unresolved, since only a node knows its instruction sets."""
    available = get_builtin_catalog().isas if local else ALL_ISAS
    for isa in config.isa:
        if isa not in (*available, "best", "all"):
            raise make_choice_error("isa", isa, (*available, "best", "all"))
    if config.isa == ["all"]:
        return available
    best = available[0] if local else "best"
    return list(dict.fromkeys(best if isa == "best" else isa for isa in config.isa))


def _get_fixed_isa(variants: tuple[Variant, ...]) -> str:
    """Return the column `isa` of variants that ignore the config's: the widest that any uses."""
    isas = {variant.fixed_isa for variant in variants}
    matches = (isa for isa in ("", CUDA, "avx512", "avx2") if isa in isas)
    return next(matches, get_builtin_catalog().plain_isa)
