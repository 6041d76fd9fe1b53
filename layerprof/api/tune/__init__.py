"""`layerprof.tune`: searches the settings that need no edit, and writes the fastest config."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from layerprof.api.tune.steps import StepRunner
from layerprof.api.tune.tuner import Tuner
from layerprof.base import native
from layerprof.base.errors import InputError
from layerprof.base.files import make_directory
from layerprof.base.locks import lock_cpus
from layerprof.base.machine import with_allowed_cpus
from layerprof.base.sequences import group_by
from layerprof.config.files import locate_config, read_toml
from layerprof.config.sweep import Sweep, load_sweep
from layerprof.config.writing import format_toml, write_new_config
from layerprof.plan.notebook_kernels import KERNELS
from layerprof.plan.search_space import SearchSpace
from layerprof.render.tuning import TunedVariant, Tuning
from layerprof.store import formulas

__all__ = ["Tuning", "tune"]

MAX_STEM_BYTES = 88  # with its suffixes, the new config's name must stay within the limit on names


@with_allowed_cpus()
def tune(
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    only: str | Sequence[str] = (),
    vary: str | Sequence[str] = (),
    max_deviation: float = 0,
    out: str | Path = ".",
    progress: bool = True,
    **keys: Any,
) -> Tuning:
    """Search compilers, flags, threads, OpenMP's settings and parameters for each variant.

    Writes NAME-tuned.toml beside the config, and the measurements to out/tuning/NAME/. `config` and
    `keys` are as for `run`. `only` names the variants to tune. `vary` names parameters that look
    like problem sizes but leave the work unchanged, so that they are tuned too. A change is kept
    only if it moves no result by more than `max_deviation` times its buffer's largest magnitude.
    """
    if not (isinstance(max_deviation, int | float) and max_deviation >= 0):
        raise InputError(f"max_deviation = {max_deviation!r} is not valid; it must be 0 or more")
    sweep, config_directory = load_sweep(config, **keys)
    if sweep.cluster:
        raise InputError(
            "tune measures on this machine, so the config may not have a [cluster]; remove it, "
            "and run tune on a node"
        )
    if sweep.callables or sweep.module:
        raise InputError(
            "tune writes a config file, which cannot hold callables or a PyTorch model; sweep "
            "their settings with layerprof.run"
        )
    output_directory = Path(out).expanduser()
    is_builtin_config = config_directory.is_relative_to(native.get_directory())
    tuned_config_directory = output_directory if is_builtin_config else config_directory
    make_directory(tuned_config_directory)
    with lock_cpus():
        space = SearchSpace(
            sweep, config_directory, KERNELS, _to_names(vary), is_exact=not max_deviation
        )
    space.select_targets(_to_names(only))
    runner = StepRunner(space, output_directory / "tuning" / sweep.name, progress)
    tuner = Tuner(space, runner, drops_slow_variants=not only, max_deviation=max_deviation)
    variants = tuner.tune_variants()

    # The validated config has the model's layers, but the new file should name it as the user did.
    if not isinstance(config, Mapping):
        config = read_toml(locate_config(config)) if config else {}
    model = {**config, **keys}.get("model")
    stem = sweep.name.removesuffix("-tuned").encode()[:MAX_STEM_BYTES].decode(errors="ignore")
    for group in group_by(variants, lambda variant: variant.case).values():
        if timed := [variant for variant in group if variant.after]:
            winner = min(timed, key=lambda variant: variant.after or 0)
            text = _format_config(sweep, model, winner)
            path = write_new_config(text, tuned_config_directory, f"{stem}-tuned")
            is_below_cwd = path.is_relative_to(Path.cwd())
            winner.config = path.relative_to(Path.cwd()) if is_below_cwd else path
    return Tuning(variants, runner.directory, tuner.candidate_count, tuner.list_notes())


def _to_names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _format_config(sweep: Sweep, model: object, winner: TunedVariant) -> str:
    table = sweep.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"name"})
    table |= winner.keys
    if isinstance(model, str | Path):
        table["model"] = str(model)
    table["commands"] = {name: v for name, v in sweep.commands.items() if name == winner.impl}
    unused_params = sweep.params.keys() - table["params"].keys()
    table["metrics"] = {
        name: formula
        for name, formula in sweep.metrics.items()
        if not unused_params & formulas.find_input_columns(name, sweep.metrics)
    }
    table = {key: value for key, value in table.items() if value not in ("", {})}
    return "# The fastest settings that `layerprof tune` found.\n" + format_toml(table)
