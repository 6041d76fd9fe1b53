"""The base of the variants that run in a Python worker."""

from dataclasses import dataclass

from layerprof.worker.catalog import Variant


@dataclass(frozen=True)
class PythonVariant(Variant):
    modules: tuple[str, ...]  # that its fork server imports
