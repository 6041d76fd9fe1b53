"""The base class of typed rows, and the metadata that makes a dataclass field a column."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self, get_args

if TYPE_CHECKING:
    import pandas as pd


class Column(NamedTuple):
    """The description of one column of a stored table."""

    meaning: str
    kind: type = float  # int, float, str or bool
    # The origin of the values, or the name of the column that holds it. Empty if they are measured.
    source: str = ""


@dataclasses.dataclass(slots=True, kw_only=True)
class Row:
    """A row of a stored table. A subclass declares one field per column; None is an empty cell."""

    # The columns that depend on the run: parameters, events and metrics.
    extra: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Build a row from values by column name. A None value leaves the field's default."""
        row = cls()
        row.update({name: value for name, value in values.items() if value is not None})
        row.__post_init__()
        return row

    @classmethod
    def from_frame(cls, df: "pd.DataFrame") -> list[Self]:
        """Convert each row of `df`. An empty cell becomes the field's default, usually None."""
        cells = df.to_numpy(object, copy=True)
        is_empty = df.isna().to_numpy(bool)
        cells[is_empty] = None
        field_indices, extra_indices = {}, {}
        for index, name in enumerate(df.columns):
            if cls._has_field(name):
                field = cls.__dataclass_fields__[name]
                cells[is_empty[:, index], index] = field.default
                field_indices[field.name] = index  # an interned name makes a faster keyword
            else:
                extra_indices[name] = index
        return [
            cls(
                **dict(zip(field_indices, field_values, strict=True)),
                extra=dict(zip(extra_indices, extra_values, strict=True)),
            )
            for field_values, extra_values in zip(
                cells[:, list(field_indices.values())].tolist(),
                cells[:, list(extra_indices.values())].tolist(),
                strict=True,
            )
        ]

    def __post_init__(self) -> None:
        """Convert stored values to the fields' types, in a subclass that needs it."""

    def get_value(self, name: str) -> Any:
        """Return the value of the column `name`, or None if the row has no such column."""
        return getattr(self, name) if self._has_field(name) else self.extra.get(name)

    def set_value(self, name: str, value: object) -> None:
        """Set the column `name`, which goes to `extra` unless it is a field."""
        if self._has_field(name):
            setattr(self, name, value)
        else:
            self.extra[name] = value

    def update(self, values: Mapping[str, Any]) -> None:
        """Set each column of `values`."""
        for name, value in values.items():
            self.set_value(name, value)

    def to_dict(self) -> dict[str, Any]:
        """Return every field and every extra column, by name."""
        names = filter(self._has_field, self.__dataclass_fields__)
        return {name: getattr(self, name) for name in names} | self.extra

    @classmethod
    def _has_field(cls, name: str) -> bool:
        return name in cls.__dataclass_fields__ and name != "extra"  # a valid parameter name


def define_column(meaning: str, source: str = "", default: object = None) -> Any:
    """Return a dataclass field that is a column. Its annotation gives the column's kind."""
    return dataclasses.field(default=default, metadata={"meaning": meaning, "source": source})


def copy_column(row_class: type[Row], name: str) -> Any:
    """Return a dataclass field with the meaning, source and default of `row_class`'s `name`."""
    field = row_class.__dataclass_fields__[name]
    return dataclasses.field(default=field.default, metadata=field.metadata)


def get_columns(row_class: type[Row], inherited: bool = True) -> dict[str, Column]:
    """Return the columns of `row_class` in stored order, optionally without its base classes'."""
    declared_names = inspect.get_annotations(row_class)
    columns = {}
    for field in dataclasses.fields(row_class):
        if field.metadata and (inherited or field.name in declared_names):
            kind: Any = (get_args(field.type) or [field.type])[0]
            columns[field.name] = Column(
                kind=str if issubclass(kind, str) else kind, **field.metadata
            )
    return columns
