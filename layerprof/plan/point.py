"""One combination of a sweep's values."""

from dataclasses import dataclass
from typing import Any

from layerprof.base.formatting import format_count
from layerprof.config.sweep import Value
from layerprof.plan.problem import Problem
from layerprof.store.columns import CUDA, RESULTS
from layerprof.store.subject import Subject
from layerprof.toolchain.compiler import Build
from layerprof.worker.catalog import Variant


@dataclass(frozen=True)
class Point:
    """What one row of results.csv measures."""

    number: int
    problem: Problem
    impl: str
    # The variants named `impl`: one, several in a whole step, or none if the problem lacks it.
    variants: tuple[Variant, ...]
    threads: int
    isa: str
    flags: str
    params: tuple[tuple[str, Value], ...]  # those that the variants read
    wait_policy: str
    bind: str
    caches: str
    ranks: int | None  # None unless it runs under mpiexec

    @property
    def subject(self) -> Subject:
        return Subject.CUDA if self.isa == CUDA else self.problem.subject

    @property
    def builds(self) -> tuple[Build, ...]:
        return tuple(dict.fromkeys(build for variant in self.variants for build in variant.builds))

    @property
    def compiler(self) -> str:
        return next((build.compiler for build in self.builds), "")

    @property
    def nvcc_flags(self) -> str:
        return next((build.nvcc_flags for build in self.builds), "")

    @property
    def cpu_count(self) -> int:
        """The number of CPUs that it requests."""
        return self.threads * (self.ranks or 1)

    @property
    def is_builtin(self) -> bool:
        """Whether it runs only code of layerprof's own library."""
        return all(variant.is_builtin for variant in self.variants)

    @property
    def follows_isa(self) -> bool:
        return any(variant.follows_isa for variant in self.variants)

    @property
    def placeholder_values(self) -> dict[str, Any]:
        """The value of each `{name}` that a command may contain."""
        values = {name: v for name, v in self.get_columns().items() if name not in RESULTS}
        return values | {"threads": self.threads, "ranks": self.ranks or 1}

    @property
    def command_line(self) -> list[str]:
        """The command that it runs, with its placeholders expanded. Empty if it runs none."""
        return self.variants[0].build_command_line(self.placeholder_values) if self.variants else []

    def build_request(self) -> dict[str, Any]:
        """Return the arguments that identify the point in every request to a worker."""
        return {
            "workload": self.problem.build_request(),
            "impl": self.impl,
            "threads": self.threads,
            "params": dict(self.params),
            "cold": self.caches == "cold",
        } | ({"isa": self.isa} if self.follows_isa else {})

    def get_series_key(self) -> tuple[object, ...]:
        """Return a key that is equal for points that differ only in their thread count."""
        code = (self.impl, self.compiler, self.isa, self.flags, self.nvcc_flags, self.params)
        return (self.problem, *code, self.wait_policy, self.bind, self.caches, self.ranks)

    def get_columns(self) -> dict[str, Any]:
        """Return the cells that identify the point in a row of results."""
        return {
            "point": self.number,
            "omp_threads": self.threads,
            "impl": self.impl,
            "isa": self.isa,
            "wait_policy": self.wait_policy,
            "bind": self.bind,
            "caches": self.caches,
            "ranks": self.ranks,
            "compiler": self.compiler,
            "flags": self.flags,
            "nvcc_flags": self.nvcc_flags,
            **self.problem.get_columns(),
            **dict(self.params),
        }

    def __str__(self) -> str:
        if self.subject.runs_on_gpu:
            return f"{self.impl} on the GPU"
        ranks = f"{format_count(self.ranks, 'rank')} of " if self.ranks else ""
        return f"{self.impl} on {ranks}{format_count(self.threads, 'thread')}"
