"""The schema of a sweep's config. Checks that depend on the variants are in the planner."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    field_validator,
    model_validator,
)

from layerprof.base import limits
from layerprof.config.cache import Bytes, Cache
from layerprof.config.commands import CapturePattern, Command, ControlCommand
from layerprof.config.files import locate_config, read_toml
from layerprof.config.model import ModelKey
from layerprof.config.pickled import Function
from layerprof.config.schema import (
    Axis,
    Count,
    DirectoryName,
    Integer,
    Seconds,
    Table,
    require_distinct,
    to_list,
    validate,
)
from layerprof.config.torch_model import TorchModel
from layerprof.store import columns
from layerprof.store.captures import list_capture_columns

INVALID_WITH_COMMANDS = (
    *("model", "workload", "layer", "function", "batch", "dtype", "isa", "flags", "kernels"),
    *("caches", "tolerance", "cache", "compiler"),
)
INVALID_WITH_CALLABLES = (
    *(key for key in INVALID_WITH_COMMANDS if key not in ("caches", "tolerance")),
    "commands",
)
INVALID_WITH_MODULE = ("batch", "dtype", "workload", "commands", "callables")
REQUIRE_COMMANDS = ("stdin", "prepare", "check", "exit_codes", "captures")

Value = bool | int | float | str


def _check_single_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it must be one line of printable text")
    return text


def _parse_quoted_integer(value: object) -> object:
    return int(value) if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}", value) else value


def _convert_path(value: object) -> object:
    return str(value) if isinstance(value, Path) else value


def _parse_layer(value: object) -> object:
    value = _parse_quoted_integer(value)
    if value != "all" and (type(value) is not int or value < 0):
        raise ValueError('it must be a layer\'s number, from 0, or "all"')
    return value


def _parse_variant(value: object) -> object:
    value = _parse_quoted_integer(value)
    if type(value) is int and not 1 <= value <= len(columns.LAB_VARIANTS):
        numbered = (f"{k} ({name})" for k, name in enumerate(columns.LAB_VARIANTS, 1))
        raise ValueError(f"it must be a variant's name, or one of {', '.join(numbered)}")
    return columns.LAB_VARIANTS[value - 1] if type(value) is int else value


def _check_param_value(value: object) -> object:
    if not isinstance(value, Value) or value == "":
        raise ValueError("it must be a number, a boolean or a non-empty string")
    return _check_single_line(value) if isinstance(value, str) else value


def _check_stack_size(size: int) -> int:
    if size < 2**20:
        raise ValueError('it must be at least "1 MiB"')
    return size


StackSize = Annotated[Bytes, AfterValidator(_check_stack_size)]
Line = Annotated[str, AfterValidator(_check_single_line)]
Callable = Annotated[
    Function, PlainValidator(Function.from_callable), PlainSerializer(Function.to_dict)
]
Module = Annotated[
    TorchModel, PlainValidator(TorchModel.validate), PlainSerializer(TorchModel.to_dict)
]
Texts = Annotated[
    list[Line],
    BeforeValidator(to_list),
    AfterValidator(lambda texts: texts and require_distinct(texts)),
]


class Tolerance(Table):
    """The error that the result check allows."""

    relative: Annotated[float, Field(ge=0, lt=1)] = 0
    absolute: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0


class Cluster(Table):
    """The Slurm settings of a sweep that runs on a cluster."""

    partition: Annotated[str, Field(pattern=r"^[\w.,+-]+$")] | None = None
    account: Annotated[str, Field(pattern=r"^[\w.,+@-]+$")] | None = None
    constraint: Annotated[str, Field(pattern=r"^[\w.,+&|-]+$")] | None = None
    time_limit: Annotated[Integer, Field(ge=1, le=525_600)] = 30  # minutes
    exclusive: bool = True
    jobs: Annotated[Integer, Field(ge=1, le=1000)] = 16


class Sweep(Table):
    """A sweep. docs/config.md describes each key."""

    name: DirectoryName = "sweep"
    model: ModelKey | None = None
    module: Module | None = None
    workload: Line | None = None
    commands: dict[Annotated[Line, Field(min_length=1)], Command] = Field({})
    stdin: Annotated[Line, Field(min_length=1), BeforeValidator(_convert_path)] | None = None
    prepare: ControlCommand | None = None
    check: ControlCommand | None = None
    exit_codes: Axis[Annotated[Integer, Field(ge=0, le=255)]] = Field([0])
    captures: dict[str, CapturePattern] = Field({})
    callables: dict[Annotated[Line, Field(min_length=1)], Callable] = Field({})
    setup: Callable | None = None
    unchecked: Annotated[list[Line], BeforeValidator(to_list)] = Field([])
    layer: Axis[Annotated[int | Literal["all"], BeforeValidator(_parse_layer)]] = Field(["all"])
    function: Axis[Literal["activate", "calc_grads", "fix_weights", "train_model"]] = Field(
        ["calc_grads"]
    )
    impl: Axis[Annotated[Line, BeforeValidator(_parse_variant)]] = Field(["all"])
    threads: Axis[Annotated[Integer, Field(ge=1, le=limits.THREADS)]] | None = None
    ranks: Axis[Annotated[Integer, Field(ge=1, le=limits.THREADS)]] | None = None
    batch: Axis[Count] = Field([4])
    dtype: Axis[Literal["f64", "f32"]] = Field(["f64"])
    isa: Axis[Line] = Field(["best"])
    wait_policy: Axis[Literal["default", "active", "passive"]] = Field(["default"])
    bind: Axis[Literal["close", "spread", "none"]] = Field(["close"])
    caches: Axis[Literal["warm", "cold"]] = Field(["warm"])
    compiler: Axis[Line] = Field([""])
    flags: Axis[Line] = Field([""])
    nvcc_flags: Axis[Line] = Field([""])
    params: dict[str, Axis[Annotated[Value, BeforeValidator(_check_param_value)]]] = Field({})
    kernels: Annotated[list[Path], BeforeValidator(to_list)] = Field([])

    counters: Literal["auto", "hardware", "simulated", "time"] = "auto"
    events: Annotated[Texts, Field(max_length=limits.EVENTS)] = Field([])
    metrics: dict[str, str] = Field({})
    cache: Cache = Field(default_factory=Cache)
    races: bool = True
    tolerance: Tolerance | None = None
    stack_size: StackSize | None = None
    precision: Annotated[float, Field(gt=0, lt=1)] = 0.02
    budget: Seconds | None = None
    timeout: Seconds = 60
    cluster: Cluster | None = None

    def iter_param_combinations(
        self, param_names: Collection[str]
    ) -> Iterator[tuple[tuple[str, Value], ...]]:
        """Yield each combination of values of the parameters in `param_names`."""
        names = [name for name in self.params if name in param_names]
        return itertools.product(*([(name, v) for v in self.params[name]] for name in names))

    @field_validator("bind", mode="before")
    @classmethod
    def _convert_boolean_bind(cls, value: Any) -> Any:
        return [("close" if v else "none") if isinstance(v, bool) else v for v in to_list(value)]

    @field_validator("events")
    @classmethod
    def _check_event_names(cls, events: list[str]) -> list[str]:
        for event in events:
            if not re.fullmatch(r"\w[\w.:=-]*", event, re.ASCII):
                raise ValueError(f"{event!r} is not the name of a PAPI preset or native event")
        return events

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for key in ("layer", "impl", "isa"):
            if "all" in getattr(self, key) and len(getattr(self, key)) > 1:
                raise ValueError(
                    f'{key} = {getattr(self, key)} lists "all" together with other values'
                )
        if self.events and self.counters in ("simulated", "time"):
            raise ValueError(
                f'events need hardware counters, so counters = "{self.counters}" is not valid '
                "with them; the choices are auto, hardware"
            )
        for schedule in () if self.commands or self.callables else self.params.get("schedule", ()):
            if not re.fullmatch(r"(static|dynamic|guided)(, ?[1-9]\d{0,8})?", str(schedule)):
                raise ValueError(
                    f"params.schedule = {schedule!r} is not valid; the choices are static, "
                    'dynamic and guided, each with an optional chunk size, as in "static,1"'
                )
        if self.cluster and not self.threads:
            raise ValueError("[cluster] needs threads, since the nodes' CPUs are not known here")
        if self.cluster and any("=native" in flags for flags in self.flags):
            raise ValueError(
                f"flags = {self.flags} would mean this machine, not the [cluster]'s nodes; name "
                "their processor, as in -march=znver4"
            )
        if any(self.nvcc_flags) and not any(file.suffix == ".cu" for file in self.kernels):
            raise ValueError("nvcc_flags applies only to .cu files, and kernels lists none")
        if self.ranks and not self.commands:
            raise ValueError("ranks are the MPI processes of a program, so they need [commands]")
        for key in () if self.commands else REQUIRE_COMMANDS:
            if getattr(self, key) != Sweep.model_fields[key].default:
                raise ValueError(f"{key} applies to the runs of a program, so it needs [commands]")
        for key in INVALID_WITH_COMMANDS if self.commands else ():
            if key in self.model_fields_set:
                raise ValueError(f"{key} does not apply to [commands], which run as they are")
        for key in INVALID_WITH_CALLABLES if self.callables else ():
            if key in self.model_fields_set:
                raise ValueError(f"{key} does not apply to callables, which run as they are")
        for key in INVALID_WITH_MODULE if self.module else ():
            if key in self.model_fields_set:
                raise ValueError(f"{key} does not apply to a PyTorch model, which runs as it is")
        if self.module and columns.STEP in self.function:
            raise ValueError(
                f"a PyTorch model is always timed end to end as well, so it has no {columns.STEP}"
            )
        for name in self.unchecked:
            if name not in self.callables:
                raise ValueError(f"unchecked = {name!r} is not the name of one of the callables")
        if self.setup and not self.callables:
            raise ValueError("setup creates the arguments of callables, and there are none")
        self._check_added_columns()
        return self

    def _check_added_columns(self) -> None:
        used_names = {name.lower() for name in (*columns.RESULTS, *columns.THREADS)}
        events = [event for event in self.events if event not in columns.MEASURED]
        captures = list_capture_columns(self.captures)
        used_names |= {name.lower() for name in self.captures if name in columns.SAMPLES}
        added_names = {"events": events, "params": self.params, "captures": captures}
        for key, names in (added_names | {"metrics": self.metrics}).items():
            for name in names:
                if name.lower() in used_names:
                    raise ValueError(f"{key}: {name!r} is already a column; choose another name")
                if key != "events" and not (name.isidentifier() and len(name) <= limits.NAME_BYTES):
                    raise ValueError(f"{key}: {name!r} is not a name of letters, digits and _")
                used_names.add(name.lower())
        numeric_columns = [
            name for name, column in columns.RESULTS.items() if column.kind in (int, float)
        ]
        numeric_columns += [*events, *self.params, *captures]
        for name, formula in self.metrics.items():
            from layerprof.store.formulas import parse_formula  # imports pandas

            parse_formula(formula, numeric_columns, f"metrics.{name}")
            numeric_columns.append(name)


def load_sweep(
    config: str | Path | Mapping[str, Any] | None = None, **keys: Any
) -> tuple[Sweep, Path]:
    """Return `config`, overridden by `keys`, and the directory that its paths are relative to."""
    if config is None or isinstance(config, Mapping):
        origin, directory, table = "", Path.cwd(), {**(config or {}), **keys}
    else:
        path = locate_config(config)
        origin, directory = str(config), path.resolve().parent
        table = {"name": path.stem, **read_toml(path), **keys}
    model = table.get("model")
    if isinstance(model, str | Path) and (directory / model).is_file():
        table["model"] = str(directory / model)
    return validate(Sweep, table, origin), directory
