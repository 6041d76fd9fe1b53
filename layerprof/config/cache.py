"""The [cache] table: the cache hierarchy that the cache model simulates."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from layerprof.base import limits
from layerprof.base.machine import Machine
from layerprof.base.units import parse_bytes
from layerprof.config.schema import Count, Integer, Table

Bytes = Annotated[
    Integer,
    BeforeValidator(lambda size: parse_bytes(size) if isinstance(size, str) else size),
    Field(ge=1, le=limits.CACHE_BYTES),
]
LEVELS = ("l1", "l2", "l3")


class Level(Table):
    """One cache level."""

    size: Bytes
    ways: Annotated[Integer, Field(ge=1, le=limits.CACHE_WAYS)] = 8
    line: Literal[16, 32, 64, 128, 256] = 64
    policy: Literal["lru", "plru"] = "lru"

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        if self.size % (self.ways * self.line):
            raise ValueError(
                f"size = {self.size} must be a multiple of ways × line = {self.ways * self.line}"
            )
        if self.policy == "plru" and (self.ways.bit_count() != 1 or self.ways > 64):
            raise ValueError(f"plru needs ways to be a power of two up to 64, not {self.ways}")
        return self


class Cache(Table):
    """The cache levels and the cores that share them. None is taken from the machine."""

    l1: Level | None = None
    l2: Level | None = None
    l3: Level | None = None
    cores: Count | None = None
    threads_per_core: Count | None = None
    cores_per_l3: Count | None = None  # with the machine's defaults, None if all cores share one L3

    def with_machine_defaults(self, machine: Machine) -> "Cache":
        """Return a copy in which each omitted value is that of `machine`."""
        levels = {name: getattr(self, name) or _get_machine_level(machine, name) for name in LEVELS}
        # Some virtual machines report no cache. run.json records this default.
        levels["l1"] = levels["l1"] or Level(size=32 * 1024)
        # A configured L1 describes another machine, so this machine's topology does not apply.
        threads_per_core = 1 if self.l1 else machine.cpus // machine.cores
        has_several_l3 = not self.l1 and machine.cores_per_l3 < machine.cores
        return Cache(
            **levels,
            cores=self.cores or (1 if self.l1 else machine.cores),
            threads_per_core=self.threads_per_core or threads_per_core,
            cores_per_l3=self.cores_per_l3 or (machine.cores_per_l3 if has_several_l3 else None),
        )

    def to_request(self, bind: str) -> dict[str, Any]:
        """Return the tracer's `cache` request. The tracer assigns the call's threads to cores."""
        assert self.l1, "call with_machine_defaults first"
        request: dict[str, Any] = {
            "line": self.l1.line,
            "cores": self.cores,
            "threads_per_core": self.threads_per_core,
            "pinned": bind != "none",
        }
        if self.cores_per_l3:
            request["cores_per_l3"] = self.cores_per_l3
        for name in LEVELS:
            if level := getattr(self, name):
                sets = max(1, level.size // self.l1.line // level.ways)
                request[name] = {"lines": sets * level.ways, "ways": level.ways}
                request[name]["policy"] = level.policy
        return request


def _get_machine_level(machine: Machine, name: str) -> Level | None:
    """Return the machine's cache `name`, with its size rounded down to a multiple of a set."""
    if cache := machine.caches.get(name):
        size = cache["size"] - cache["size"] % (cache["ways"] * cache["line"])
        return Level.model_validate({**cache, "size": size})
    return None
