"""Checks a network's user-defined variants as a sweep does, before they run in this process."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from layerprof.base.errors import InputError
from layerprof.base.progress import Progress
from layerprof.config.sweep import load_sweep
from layerprof.nn.options import Options
from layerprof.plan.notebook_kernels import KERNELS
from layerprof.plan.plan import make_plan
from layerprof.plan.point import Point
from layerprof.store.columns import STEP
from layerprof.sweep.hardware import Hardware
from layerprof.sweep.pipeline import open_pipeline
from layerprof.worker.catalog import KernelVariant

FUSED_FUNCTION = "calc_grads_and_fix_weights"  # a sweep calls it only in a training step


def check_user_variants(
    spec: tuple[Sequence[int], Sequence[Mapping[str, Any]], str],
    options: Options,
    variants: Sequence[KernelVariant],
    *,
    batch: int,
    thread_count: int,
    races: bool,
) -> None:
    """Compare `variants` with the reference on the layers of `spec`, in worker processes.

    Raises InputError if one is wrong, crashes, times out or, with `races`, has a data race. Warns
    if a check does not apply.
    """
    shape, layers, loss = spec
    extents = [shape[1], shape[0], shape[2]] if len(shape) == 3 else [math.prod(shape)]
    functions = {STEP if v.function == FUSED_FUNCTION else v.function for v in variants}
    config, config_directory = load_sweep(
        model={"input": extents, "layers": list(layers), "loss": loss},
        function=sorted(functions),
        batch=batch,
        dtype=options.dtype,
        impl=options.impl,
        kernels=options.kernels,
        threads=thread_count,
        isa=options.isa or "best",
        params=dict(options.params),
        counters="time",
        races=races,
    )
    plan = make_plan(config, config_directory, KERNELS, allow_unused_params=True)
    points = [point for point in plan.points if not point.is_builtin]
    with open_pipeline(plan, Hardware(), Progress(len(points), visible=False)) as pipeline:
        results = pipeline.check_points(points)
    for result in results:
        notes = "; ".join(note.text for note in result.notes)
        if result.status not in ("ok", "skipped"):
            raise InputError(
                f"{_describe_point(result.point, batch)} failed its check ({result.status}): "
                f"{notes}. If it is meant to differ from the built-in layer, set `check` to false"
            )
        if not result.ok or (races and result.row.race_check != "passed"):
            message = f"{_describe_point(result.point, batch)} was not fully checked: {notes}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


def _describe_point(point: Point, batch: int) -> str:
    return f"{point}, as {point.problem.get_columns()['full_name']} at batch {batch},"
