"""The types that config tables share, and validation errors that name the user's keys."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from layerprof.base import limits
from layerprof.base.errors import InputError, format_choices

T = TypeVar("T")
Schema = TypeVar("Schema", bound=BaseModel)


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


Integer = Annotated[int, BeforeValidator(_reject_boolean)]
Count = Annotated[Integer, Field(ge=1, le=limits.TENSOR_EXTENT)]
Seconds = Annotated[float, BeforeValidator(_reject_boolean), Field(gt=0, le=1e6)]


def to_list(value: Any) -> Any:
    """Convert a list, tuple, range or array to a list, and wrap any other value in one."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range) and len(value) > limits.POINTS:
        raise ValueError(f"it has more values than the limit of {limits.POINTS:,} points")
    return list(value) if isinstance(value, list | tuple | range) else [value]


def require_distinct(values: list[T]) -> list[T]:
    """Return `values`. Raise ValueError if it is empty or has a duplicate."""
    if not values:
        raise ValueError("it needs at least one value")
    seen: set[T] = set()
    for value in values:
        if value in seen:
            raise ValueError(f"{value!r} is listed twice")
        seen.add(value)
    return values


Axis = Annotated[list[T], BeforeValidator(to_list), AfterValidator(require_distinct)]


def _check_directory_name(name: str) -> str:
    if not name.strip(" .") or "/" in name or "\\" in name or not name.isprintable():
        raise ValueError("it names a directory, so it needs printable characters and no slash")
    if len(name.encode()) > limits.NAME_BYTES:
        raise ValueError(f"it exceeds the limit of {limits.NAME_BYTES} bytes")
    return name


DirectoryName = Annotated[str, AfterValidator(_check_directory_name)]


class Table(BaseModel):
    """A TOML table with fixed keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, Mapping) else ():
            if key not in cls.model_fields:
                setting = f"{key} = {_format_value(table[key])}"
                raise ValueError(
                    f"the key of {setting} is unknown{format_choices(key, cls.model_fields)}"
                )
        return table


def validate(schema: type[Schema], table: Mapping[str, Any], origin: object = "") -> Schema:
    """Validate `table`. An InputError has one line per error, after `origin`, such as a path."""
    try:
        return schema.model_validate(table)
    except ValidationError as error:
        lines = dict.fromkeys(_describe_error(details, table) for details in error.errors()[:10])
        raise InputError((f"{origin}: " if origin else "") + "\n".join(lines)) from None


def _describe_error(details: ErrorDetails, table: Mapping[str, Any]) -> str:
    key = _format_key(details["loc"], table)
    if details["type"] == "missing":
        return f"{key}{'.' if key else ''}{details['loc'][-1]} is missing"
    reason = details["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if details["type"] == "union_tag_invalid":
        reason = f"type = {details['ctx']['tag']!r} is not valid; the choices are "
        reason += details["ctx"]["expected_tags"].replace("'", "")
    elif details["type"] == "union_tag_not_found":
        reason = "type is missing"
    if isinstance(details["input"], Mapping):
        return f"{key}: {reason}" if key else reason
    return f"{key} = {_format_value(details['input'])} is not valid: {reason}"


def _format_key(location: tuple[int | str, ...], value: Any) -> str:
    """Return the key path as the user wrote it, without the components that pydantic adds."""
    key = ""
    for component in location:
        if isinstance(value, Mapping) and component in value:
            key, value = f"{key}.{component}", value[component]
        elif (
            isinstance(component, int)
            and isinstance(value, list)
            and isinstance(value[component], Mapping)
        ):
            key, value = f"{key}[{component}]", value[component]
    return key.removeprefix(".")


def _format_value(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
