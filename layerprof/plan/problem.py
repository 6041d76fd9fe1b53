"""The interface through which a kind of subject takes part in planning."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from layerprof.config.sweep import Sweep, Value
from layerprof.store.subject import Subject
from layerprof.worker.catalog import Variant, VariantKey

WorkloadSettings = dict[str, list[str]]  # by workload: the parameters that its set-up reads


@dataclass(frozen=True)
class Size:
    memory: float  # bytes that the problem's set-up allocates
    flops: float | None
    items: float | None


class ConfiguredVariants(NamedTuple):
    """Variants that a config defines itself, so that nothing is compiled."""

    variants: Sequence[Variant]
    settings: WorkloadSettings


class Problem(ABC):
    """What is computed. Points with the same problem are compared with each other.

    Each subclass is a frozen dataclass in plan/subjects, and is listed in PROBLEM_TYPES.
    """

    subject: ClassVar[Subject]
    reports_missing_variants: ClassVar[bool] = True  # an `impl` that it lacks gets a skipped point

    @classmethod
    @abstractmethod
    def from_config(cls, config: Sweep, settings: WorkloadSettings) -> Iterator[Self]:
        """Yield the config's problems, or nothing if the config is about another subject."""

    @classmethod
    def define_variants(cls, config: Sweep, config_directory: Path) -> ConfiguredVariants | None:
        """Return the variants that replace all compiled ones, if the config defines any."""
        return None

    @classmethod
    def adjust_variants(
        cls, config: Sweep, variants: dict[VariantKey, Variant]
    ) -> dict[VariantKey, Variant]:
        """Return the compiled `variants`, with any that this subject adds or removes."""
        return variants

    @abstractmethod
    def build_request(self) -> dict[str, Any]:
        """Return the `kind` and the `settings` from which a worker creates the workload."""

    @abstractmethod
    def get_columns(self) -> dict[str, Any]:
        """Return its cells of a row of results, which include `full_name` and `function`."""

    @abstractmethod
    def accepts_variant(self, variant: Variant) -> bool:
        """Return whether `variant` computes this problem, or a part of it."""

    @property
    @abstractmethod
    def family(self) -> Hashable:
        """A key that is equal for problems that accept the same variants."""

    def allows_impl(self, variant: Variant) -> bool:
        """Return whether `impl` may name `variant` even though no problem accepts it."""
        return False

    def get_size(self) -> Size | None:
        """Return the size, or None if a worker must compute it."""
        return None

    def shrink(self, max_work: int) -> "Problem | None":
        """Return a similar problem with at most `max_work` operations and elements, if possible."""
        return None


@dataclass(frozen=True)
class NamedProblem(Problem):
    """A problem that is identified by a name and by the parameters that determine its work."""

    name: str
    settings: tuple[tuple[str, Value], ...]

    function: ClassVar[str]

    def get_columns(self) -> dict[str, Any]:
        names: Mapping[str, Value] = {"dataset": self.name, "full_name": self.name}
        return {**names, "function": self.function, **dict(self.settings)}

    def accepts_variant(self, variant: Variant) -> bool:
        return variant.kind == self.family

    @property
    def family(self) -> Hashable:
        return str(self.build_request()["kind"])

    def __str__(self) -> str:
        return ", ".join([self.name, *(f"{key} = {value!r}" for key, value in self.settings)])
