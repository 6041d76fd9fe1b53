"""Writes configs as TOML, without overwriting existing files."""

import itertools
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def format_toml(table: Mapping[str, Any]) -> str:
    """Return `table` as TOML. Its values are of JSON types other than null."""
    tables = {key: value for key, value in table.items() if isinstance(value, Mapping)}
    lines = [_format_pair(key, value) for key, value in table.items() if key not in tables]
    for name, inner in tables.items():
        lines += ["", f"[{_format_key(name)}]", *itertools.starmap(_format_pair, inner.items())]
    return "\n".join(lines) + "\n"


def write_new_config(text: str, directory: Path, stem: str) -> Path:
    """Write `text` to the first unused name of STEM.toml, STEM-2.toml and so on; return the path.

    An existing file that already contains `text` is reused.
    """
    content = text.encode()
    for number in itertools.count(1):
        path = directory / (f"{stem}-{number}.toml" if number > 1 else f"{stem}.toml")
        try:
            with path.open("xb") as file:
                file.write(content)
            break
        except FileExistsError:
            if path.is_file() and path.read_bytes() == content:
                break
    return path


def _format_pair(key: str, value: Any) -> str:
    return f"{_format_key(key)} = {_format_value(value)}"


def _format_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _format_value(key)


def _format_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(itertools.starmap(_format_pair, value.items()))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
