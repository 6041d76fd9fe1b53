"""A sequence of layers with a loss function."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from numpy.typing import ArrayLike

from layerprof import _core
from layerprof.base.errors import InputError, format_choices
from layerprof.config import model as config
from layerprof.config.schema import Table, validate
from layerprof.nn.network import Array, Network, validate_array
from layerprof.nn.options import OptionKeywords


class _ModelArgument(Table):
    model: config.ModelKey


class Score(NamedTuple):
    """The loss and the outputs for one batch."""

    loss: float
    outputs: Array


class Model(Network, _core.Model):
    """A trainable network.

    `model` is the name of a built-in model, the path of a model file, or a dict with the keys of
    such a file. The `targets` of its methods are either an array with the shape of the outputs, or
    one integer label per sample.
    """

    def __init__(
        self,
        model: str | Path | Mapping[str, Any] | config.Model,
        **options: Unpack[OptionKeywords],
    ) -> None:
        source = str(model) if isinstance(model, Path) else model
        self.config = model = validate(_ModelArgument, {"model": source}).model
        super().__init__(
            model.get_input_shape(1)[1:], model.get_layer_settings(), model.loss, options
        )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"config": self.config.model_dump()}

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state | {"config": validate(config.Model, state["config"])})

    def predict(self, inputs: ArrayLike) -> Array:
        """Return the outputs for a batch, with dropout disabled."""
        if self._checked_batches is not None:
            self._check_user_variants(inputs)
        return _core.Model.predict(self, inputs)

    def train_step(self, inputs: ArrayLike, targets: ArrayLike) -> Score:
        """Run one SGD step, and return the score before the update, with dropout enabled."""
        return self._compute_score(inputs, targets, updates_weights=True)

    def evaluate(self, inputs: ArrayLike, targets: ArrayLike) -> Score:
        """Return the score with dropout disabled, without updating the parameters."""
        return self._compute_score(inputs, targets, updates_weights=False)

    def parameters(self) -> dict[str, Array]:
        """Return writable views of the weights and biases, by names such as "14.weights"."""
        return {
            name: view
            for name, view in self._get_trainable_tensors().items()
            if "velocity" not in name
        }

    def velocities(self) -> dict[str, Array]:
        """Return writable views of the momentum buffers, by names such as "14.weight_velocity"."""
        return {
            name: view for name, view in self._get_trainable_tensors().items() if "velocity" in name
        }

    def set_parameters(self, values: Mapping[str, ArrayLike]) -> None:
        """Copy `values` into the parameters.

        Raises InputError, and changes nothing, if a name is unknown or missing, or if an array has
        the wrong shape or dtype.
        """
        views = self.parameters()
        for name in values:
            if name not in views:
                raise InputError(
                    f"the model has no parameter {name!r}{format_choices(name, views)}"
                )
        if missing := [name for name in views if name not in values]:
            raise InputError(f"values are missing for {', '.join(missing)}")
        arrays = {name: validate_array(name, values[name], view) for name, view in views.items()}
        for name, array in arrays.items():
            views[name][...] = array

    def _compute_score(self, inputs: ArrayLike, targets: ArrayLike, updates_weights: bool) -> Score:
        if self._checked_batches is not None:
            self._check_user_variants(inputs)
        return Score(*self._score(inputs, targets, updates_weights))

    def __repr__(self) -> str:
        shapes = f"{self.input_shape} -> {self.output_shape}"
        return f"<Model {self.config.name} {shapes}, {self.dtype}, {self.impl}>"
