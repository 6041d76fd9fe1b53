"""Groups the segments of a pass into layers, and equal layers into one row.

A layer is a module that calls no other module, or an operator that computes something outside
those. Layers are equal if their types and shapes are, and their names differ only in indices.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from layerprof.base.sequences import group_by
from layerprof.store.rows import LayerRow, OperatorRow
from layerprof.sweep.sources.model.segments import BACKWARD, FORWARD, Label
from layerprof.sweep.sources.replies import ReplyModel

MAX_LISTED_INDICES = 3


class ModuleDescription(ReplyModel):
    name: str
    type: str
    is_leaf: bool
    shapes: tuple[str, ...]  # of each call


class Visit(ReplyModel):
    """The work of one call of an operator."""

    label: Label
    shapes: str
    flops: float
    weight_bytes: float
    activation_bytes: float


class DescriptionReply(ReplyModel):
    """What worker/python/model/work.py returns."""

    modules: list[ModuleDescription]
    visits: list[Visit]
    bytes: float  # that the whole pass must move


class _Layer(NamedTuple):
    key: tuple[int, str]  # see PassDescription._get_key
    name: str
    type: str
    shapes: tuple[str, ...]


class PassDescription:
    """The layers of a pass, which are numbered in the order of their first calls."""

    def __init__(self, reply: DescriptionReply) -> None:
        self.bytes, self.flops = reply.bytes, sum(visit.flops for visit in reply.visits)
        self._modules = reply.modules
        self._visits = group_by(reply.visits, lambda visit: visit.label)
        groups = group_by(
            self._list_layers(), lambda layer: (_mask_indices(layer.name), *layer[2:])
        )
        self._groups = list(groups.values())
        self._numbers = {
            layer.key: number for number, group in enumerate(self._groups) for layer in group
        }

    def find_layer_number(self, label: Label) -> int | None:
        """Return None if the segment lies between layers."""
        return self._numbers.get(self._get_key(label))

    def format_layer_name(self, label: Label) -> str:
        """Return the name of the one module or operator that the segment belongs to."""
        module_index, operator = self._get_key(label)
        name = self._modules[module_index].name
        return f"{name}.{_format_operator(operator)}()".lstrip(".") if operator else name

    def build_layer_rows(self) -> list[LayerRow]:
        """Return a row without times for each group of equal layers."""
        visits = defaultdict[int | None, list[Visit]](list)
        for label, label_visits in self._visits.items():
            visits[self.find_layer_number(label)] += label_visits
        return [
            LayerRow(
                layer=number,
                name=_merge_names([layer.name for layer in group]),
                type=group[0].type,
                shapes=group[0].shapes[0],
                calls=sum(len(layer.shapes) for layer in group),
                flops=sum(visit.flops for visit in visits[number]) or None,
                weight_bytes=sum(visit.weight_bytes for visit in visits[number]),
                activation_bytes=sum(visit.activation_bytes for visit in visits[number]),
            )
            for number, group in enumerate(self._groups)
        ]

    def build_operator_row(self, label: Label, thread: int) -> OperatorRow:
        """Return a row without times. That of thread 0 has the segment's work."""
        row = OperatorRow(
            layer=self.find_layer_number(label),
            module_index=label.module_index,
            module=self._modules[label.module_index].name,
            operator=label.operator,
            phase=BACKWARD if label.is_backward else FORWARD,
            thread=thread,
        )
        if thread > 0 or not (visits := self._visits.get(label)):
            return row
        return dataclasses.replace(
            row,
            shapes=visits[0].shapes,
            flops=sum(visit.flops for visit in visits) or None,
            bytes=sum(visit.weight_bytes + visit.activation_bytes for visit in visits),
        )

    def _is_layer(self, module_index: int) -> bool:
        """The root's operators are layers even if it calls no module."""
        return module_index > 0 and self._modules[module_index].is_leaf

    def _get_key(self, label: Label) -> tuple[int, str]:
        return label.module_index, "" if self._is_layer(label.module_index) else label.operator

    def _list_layers(self) -> list[_Layer]:
        # A module that calls no operator may still run code of its own, such as a custom kernel.
        modules = enumerate(self._modules)
        module_labels = [Label(index, "", False) for index, module in modules if module.shapes]
        layers: dict[tuple[int, str], _Layer] = {}
        for label in (*self._visits, *module_labels):
            module, key = self._modules[label.module_index], self._get_key(label)
            name = self.format_layer_name(label)
            if self._is_layer(label.module_index):
                layers.setdefault(key, _Layer(key, name, module.type, module.shapes))
            elif label.operator and not label.is_backward:
                shapes = tuple(visit.shapes for visit in self._visits[label])
                layers[key] = _Layer(key, name, _format_operator(label.operator), shapes)
        return list(layers.values())


def _format_operator(operator: str) -> str:
    return operator.removeprefix("aten::")


def _mask_indices(name: str) -> tuple[str | None, ...]:
    return tuple(None if part.isdecimal() else part for part in name.split("."))


def _merge_names(names: Sequence[str]) -> str:
    """Return a name such as "blocks.[0-5].norm" for `names`, which differ only in indices."""

    def merge_parts(*parts: str) -> str:
        if len(set(parts)) == 1:
            return parts[0]
        indices = sorted(set(map(int, parts)))
        if indices[-1] - indices[0] + 1 == len(indices):
            return f"[{indices[0]}-{indices[-1]}]"
        suffix = ",…" if len(indices) > MAX_LISTED_INDICES else ""
        return f"[{','.join(map(str, indices[:MAX_LISTED_INDICES]))}{suffix}]"

    return ".".join(map(merge_parts, *(name.split(".") for name in names)))
