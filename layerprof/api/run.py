"""`layerprof.run`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from layerprof.api.driver import run_strategy
from layerprof.api.planning import build_plan
from layerprof.api.sweep import ClusterSweepStrategy, SweepOutput, SweepStrategy
from layerprof.api.torch_model import capture_torch_model
from layerprof.base.errors import InputError
from layerprof.config.files import locate_config, read_toml
from layerprof.config.sweep import load_sweep

if TYPE_CHECKING:  # pandas loads during the checks
    from layerprof.api.results import Results


def run(
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    out: str | Path = ".",
    progress: bool = True,
    graphs: bool = True,
    on_tables: Callable[["Results"], object] | None = None,
    **keys: Any,
) -> "Results":
    """Run a sweep, and write out/results/NAME/ and out/plots/NAME/.

    `config` is a file, the name of a built-in config, or a dict. `keys` are further config keys,
    which override those of `config`. An invalid config raises InputError before anything runs.
    `graphs=False` skips drawing. `on_tables` gets the results before the graphs are drawn.

    `callables={"name": f}` sweeps Python calls. `model=module, example=x` measures a PyTorch
    module's layers inside its real pass, and its variants.
    """
    if isinstance(config, Mapping):
        keys, config = {**config, **keys}, None
    if keys.get("callables") == {}:
        raise InputError("callables needs at least one function")
    if "example" in keys or hasattr(keys.get("model"), "named_modules"):
        keys = capture_torch_model(keys, {} if config is None else read_toml(locate_config(config)))
    plan = build_plan(*load_sweep(config, **keys))
    strategy_type = ClusterSweepStrategy if plan.config.cluster else SweepStrategy
    output = SweepOutput(Path(out).expanduser(), graphs, on_tables)
    return run_strategy(strategy_type(plan, output), progress)[0]
