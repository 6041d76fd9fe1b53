"""Makes built-in keys and keywords case-insensitive. User-defined names keep their case."""

from typing import Any

from layerprof.base.errors import InputError

USER_DEFINED_TABLES = ("params", "metrics", "commands", "captures")
KEYS_WITH_KEYWORD_VALUES = (
    *("layer", "function", "dtype", "isa", "wait_policy", "bind", "counters", "schedule"),
    *("type", "mode", "activation", "loss", "policy", "caches"),
)


def normalize_case(value: Any, key: str = "") -> Any:
    """Return the TOML `value` of `key` with its built-in keys and keywords in lower case."""
    if isinstance(value, list):
        return [normalize_case(item, key) for item in value]
    if isinstance(value, str) and key in KEYS_WITH_KEYWORD_VALUES:
        return value.lower()
    if not isinstance(value, dict) or key in USER_DEFINED_TABLES:
        return value
    table = {}
    for name, item in value.items():
        if name.lower() in table:
            raise InputError(f"the key {name.lower()} occurs twice, once as {name}")
        table[name.lower()] = normalize_case(item, name.lower())
    return table
