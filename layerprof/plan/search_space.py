"""The settings that `tune` may change without an edit, and the point and config of each choice."""

import dataclasses
import platform
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from layerprof.base.errors import InputError, make_choice_error
from layerprof.base.machine import get_allowed_cpus
from layerprof.config.sweep import Sweep, Value
from layerprof.plan.notebook_kernels import NotebookKernels
from layerprof.plan.plan import Plan, list_default_thread_counts, make_plan
from layerprof.plan.point import Point
from layerprof.plan.variants import BuildOptions
from layerprof.worker.catalog import get_builtin_catalog

NATIVE = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
# The default instruction set has no fused multiply-add on x86-64, and has one on Arm.
KEEP_ROUNDING = "-ffp-contract=off" if platform.machine() == "x86_64" else ""
REASSOCIATE = "-fassociative-math -fno-signed-zeros -fno-trapping-math"  # GCC needs all three
UNROLL = "-funroll-loops"
WIDE_VECTORS = "-mprefer-vector-width=512"  # compilers that tune for Intel default to 256 bits
# The optional flags, each with the substrings by which a config's `flags` already decide it.
OPTIONAL_FLAGS = {
    NATIVE: ("-march=", "-mcpu="),
    WIDE_VECTORS: ("-mprefer-vector-width=",),
    REASSOCIATE: ("associative-math", "fast-math", "unsafe-math-optimizations", "-Ofast"),
    UNROLL: ("unroll-loops",),
}
OTHER_COMPILER = "clang++"
SCHEDULES = ["static", "static,1", "dynamic", "dynamic,16", "guided"]
RUNTIME_KEYS = ("threads", "ranks", "isa", "wait_policy", "bind")  # these need no compiling
PROBLEM_KEYS = ("function", "batch", "dtype", "caches")
MAX_TARGETS = 100

# The keys are config keys, such as `threads` and `params.tile`, and those of OPTIONAL_FLAGS, whose
# values are true if the flags are used.
Settings = Mapping[str, Any]


class PlanKey(NamedTuple):
    options: BuildOptions
    traced: bool = False  # the builds include the copy that the race check needs


class Target(NamedTuple):
    """One variant on one problem."""

    problem_columns: tuple[tuple[str, Any], ...]
    impl: str


class SearchSpace:
    """Every setting of a config's variants. It compiles only for the requested settings."""

    def __init__(
        self,
        config: Sweep,
        config_directory: Path,
        notebook: NotebookKernels,
        varied_params: Collection[str],
        is_exact: bool = True,
    ) -> None:
        """`varied_params` are parameters of the problem that are known not to change the work.

        With `is_exact`, the native instruction set does not introduce fused multiply-adds.
        """
        self._is_exact = is_exact
        for name in varied_params:
            if name not in config.params:
                raise make_choice_error("vary", name, config.params)
        self.config, self._config_directory = config, config_directory
        self._notebook, self._varied_params = notebook, varied_params
        self._initial_options = BuildOptions(config.compiler[0], config.flags[0])
        initial_key = PlanKey(self._initial_options)
        self._initial_plan = self._make_plan(initial_key, config.impl, is_initial=True)
        self._plans: dict[PlanKey, Plan | InputError] = {initial_key: self._initial_plan}
        self.initial_points: dict[Target, Point] = {}
        for point in self._initial_plan.points:
            if point.variants:
                self.initial_points.setdefault(self._get_target(point), point)

    def select_targets(self, impls: Sequence[str]) -> None:
        """Keep only the targets of `impls` or, if that is empty, the user's variants if any."""
        available = list(dict.fromkeys(target.impl for target in self.initial_points))
        for name in impls:
            if name not in available:
                raise make_choice_error("only", name, available)
        builtin_files = {variant.file for variant in get_builtin_catalog().variants}
        user_impls = [
            target.impl
            for target, point in self.initial_points.items()
            if any(build.source not in builtin_files for build in point.builds)
        ]
        selected = impls or user_impls or available
        self.initial_points = {t: p for t, p in self.initial_points.items() if t.impl in selected}
        if not self.initial_points:
            raise InputError("none of the config's variants applies to its layers and functions")
        if (count := len(self.initial_points)) > MAX_TARGETS:
            raise InputError(
                f"the config has {count:,} pairs of a problem and a variant, past tune's limit of "
                f"{MAX_TARGETS}; list fewer layers, sizes or variants"
            )

    def list_choices(self, target: Target) -> dict[str, list[Any]]:
        """Return each setting's values, the initial one first.

        A key that the config sets is limited to the config's values.
        """
        config, point = self.config, self.initial_points[target]
        param_names = {name for variant in point.variants for name in variant.params}
        params: dict[str, list[Any]] = (
            {"params.schedule": SCHEDULES} if "schedule" in param_names else {}
        )
        param_names |= set(self._varied_params) & set(point.problem.get_columns())
        params |= {f"params.{name}": v for name, v in config.params.items() if name in param_names}
        if not all(variant.uses_cpu_threads for variant in point.variants):
            nvcc_flags = {"nvcc_flags": config.nvcc_flags} if any(config.nvcc_flags) else {}
            return {"threads": [1], **nvcc_flags, **params}
        choices = self._list_team_choices() | params
        if point.follows_isa:
            isas = get_builtin_catalog().isas
            configured = [isas[0] if isa == "best" else isa for isa in self._get_axis("isa", isas)]
            choices["isa"] = isas if configured == ["all"] else list(dict.fromkeys(configured))
        if point.builds or (point.is_builtin and not all(v.follows_isa for v in point.variants)):
            other_compilers = [OTHER_COMPILER] if shutil.which(OTHER_COMPILER) else []
            choices["compiler"] = self._get_axis("compiler", ["", *other_compilers])
            choices["flags"] = config.flags
            choices |= {flags: [False, True] for flags in self.list_optional_flags()}
        return choices

    def list_optional_flags(self) -> list[str]:
        """Return those of OPTIONAL_FLAGS that apply here and that the config has not decided."""
        return [
            flags
            for flags, markers in OPTIONAL_FLAGS.items()
            if (flags != WIDE_VECTORS or "avx512" in get_builtin_catalog().isas)
            and not all(any(marker in text for marker in markers) for text in self.config.flags)
        ]

    def compile_candidates(self, candidates: Iterable[Settings], races: bool) -> None:
        """Compile concurrently all that `build_point` needs for `candidates`."""
        keys = dict.fromkeys(self._get_plan_key(settings, races) for settings in candidates)
        missing_keys = [key for key in keys if key not in self._plans]
        impls = list(dict.fromkeys(target.impl for target in self.initial_points))

        def try_make_plan(key: PlanKey) -> Plan | InputError:
            try:
                return self._make_plan(key, impls)
            except InputError as error:
                return error

        with ThreadPoolExecutor(len(get_allowed_cpus())) as threads:
            plans = threads.map(try_make_plan, missing_keys)
            self._plans.update(zip(missing_keys, plans, strict=True))

    def build_point(
        self, target: Target, settings: Settings, number: int, races: bool
    ) -> Point | InputError:
        """Return the point of a compiled candidate, or the error with which compiling failed."""
        if isinstance(plan := self._plans[self._get_plan_key(settings, races)], InputError):
            return plan
        values = _extract_params(settings)
        point = next(
            point
            for point in plan.points
            if self._get_target(point) == target
            and point.nvcc_flags == settings.get("nvcc_flags", point.nvcc_flags)
            and all(values.get(name, v) == v for name, v in point.problem.get_columns().items())
        )
        param_names = (name for variant in point.variants for name in variant.params)
        params = tuple({name: values[name] for name in param_names if name in values}.items())
        runtime_settings = {key: settings[key] for key in RUNTIME_KEYS if key in settings}
        return dataclasses.replace(point, number=number, params=params, **runtime_settings)

    def needs_race_check(self, target: Target, settings: Settings) -> bool:
        is_native = all(variant.is_native for variant in self.initial_points[target].variants)
        return bool(self.config.races and settings["threads"] > 1 and is_native)

    def build_plan(self, points: list[Point], races: bool) -> Plan:
        """Return a plan that measures `points`, which come from `build_point`."""
        params: dict[str, list[Value]] = dict(self.config.params)
        if any("schedule" in dict(point.params) for point in points):
            params.setdefault("schedule", list(SCHEDULES))
        config = self._initial_plan.config.model_copy(update={"params": params, "races": races})
        return dataclasses.replace(self._initial_plan, config=config, points=points)

    def build_config_keys(self, target: Target, settings: Settings) -> dict[str, Any]:
        """Return the config keys that reduce the sweep to this one point."""
        config, columns = self.config, dict(target.problem_columns)
        columns["batch"] = columns.get("training_inputs_count")
        swept_keys = [key for key in PROBLEM_KEYS if key in config.model_fields_set]
        if columns.get("layer") is not None:
            swept_keys.append("layer")  # its default is all layers
        keys = {key: columns[key] for key in swept_keys if columns[key] is not None}
        keys["impl"] = target.impl
        keys |= {key: settings[key] for key in (*RUNTIME_KEYS, "nvcc_flags") if key in settings}
        if "compiler" in settings:
            keys |= self._get_plan_key(settings).options._asdict()
        values = columns | _extract_params(settings)
        param_names = dict.fromkeys([*config.params, "schedule"])
        return keys | {"params": {name: values[name] for name in param_names if name in values}}

    def _list_team_choices(self) -> dict[str, list[Any]]:
        config, machine = self.config, self._initial_plan.machine
        counts = config.threads or ([1] if config.ranks else list_default_thread_counts(machine))
        choices: dict[str, list[Any]] = {
            "threads": [count for count in counts if count <= machine.usable_cpus] or [min(counts)]
        }
        if config.ranks:
            rank_counts = [count for count in config.ranks if count <= machine.usable_cpus]
            choices["ranks"] = rank_counts or config.ranks[:1]
        choices["wait_policy"] = self._get_axis("wait_policy", ["default", "active", "passive"])
        choices["bind"] = self._get_axis("bind", ["close", "spread", "none"])
        return choices

    def _get_axis(self, key: str, default: list[str]) -> list[str]:
        return getattr(self.config, key) if key in self.config.model_fields_set else default

    def _get_plan_key(self, settings: Settings, races: bool = False) -> PlanKey:
        # A race is in the source, and the tracer supports the build without extra flags best.
        if races or "compiler" not in settings:
            return PlanKey(self._initial_options, traced=races)
        flags = [settings["flags"], *(flags for flags in OPTIONAL_FLAGS if settings.get(flags))]
        if self._is_exact and settings.get(NATIVE):
            flags.append(KEEP_ROUNDING)
        return PlanKey(BuildOptions(settings["compiler"], " ".join(filter(None, flags))))

    def _get_target(self, point: Point) -> Target:
        columns = point.problem.get_columns() | {"caches": point.caches}
        items = tuple(item for item in columns.items() if item[0] not in self._varied_params)
        return Target(items, point.impl)

    def _make_plan(self, key: PlanKey, impls: list[str], is_initial: bool = False) -> Plan:
        """Plan each problem and variant once. `build_point` fills in the runtime settings."""
        overrides: dict[str, Any] = {
            "compiler": [key.options.compiler],
            "flags": [key.options.flags],
            "impl": impls,
            "threads": [1],
            "wait_policy": ["default"],
            "bind": ["close"],
            "counters": "time",
            "events": [],
            "metrics": {},
            "races": key.traced,
        }
        if not is_initial:
            problem_params = self._initial_plan.problem_params
            overrides["params"] = {
                name: values if name in problem_params else values[:1]
                for name, values in self.config.params.items()
            }
        return make_plan(
            self.config.model_copy(update=overrides),
            self._config_directory,
            self._notebook,
            allow_unused_params=not is_initial,
            precompile=key.options == self._initial_options,
        )


def _extract_params(settings: Settings) -> dict[str, Value]:
    return {k.removeprefix("params."): v for k, v in settings.items() if k.startswith("params.")}
