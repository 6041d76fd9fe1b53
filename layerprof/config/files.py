"""Locates and reads TOML files."""

import os
import re
import stat
import tomllib
from pathlib import Path
from typing import Any

from layerprof.base import limits, native, text_files
from layerprof.base.errors import InputError
from layerprof.config.spelling import normalize_case


def list_builtin_configs(group: str = "") -> dict[str, Path]:
    """Return the package's configs by name. `group` is a subdirectory of configs/."""
    directory = native.get_directory() / "configs" / group
    return {path.stem: path for path in sorted(directory.glob("*.toml"))}


def locate_config(file_or_name: str | Path, group: str = "") -> Path:
    """Return the file `file_or_name`, or else the built-in config of that name in `group`."""
    path = Path(os.path.expanduser(file_or_name))  # noqa: PTH111 (Path's raises on ~unknown)
    try:
        if not stat.S_ISDIR(path.stat().st_mode):
            return path
        problem = "is a directory, so it is"
    except (FileNotFoundError, NotADirectoryError):
        problem = "does not exist: it is"
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    builtin_configs = list_builtin_configs(group)
    if builtin_path := builtin_configs.get(str(file_or_name).lower().removesuffix(".toml")):
        return builtin_path
    raise InputError(
        f"{str(file_or_name)!r} {problem} neither a file nor a built-in name; "
        f"those are {', '.join(builtin_configs)}"
    )


def read_toml(path: Path) -> dict[str, Any]:
    """Return the table in `path` with normalized letter case, or raise InputError."""
    content = text_files.read_bytes(path, text_files.CONFIG, limits.CONFIG_BYTES)
    text = text_files.decode(content, path, text_files.CONFIG)
    try:
        if not (table := tomllib.loads(text)):
            raise InputError(f"{path} is empty")
        return dict(normalize_case(table))
    except RecursionError:
        raise InputError(f"{path} nests its lists or tables too deeply") from None
    except tomllib.TOMLDecodeError as error:
        context = _format_error_line(text, error)
        raise InputError(f"{path} is not valid TOML: {error}{context}") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{path} contains a number with too many digits") from None


def _format_error_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    # TOMLDecodeError has no `lineno` attribute before Python 3.14.
    match = re.search(r"at line (\d+)", str(error))
    if not match:
        return ""
    line = text.split("\n")[int(match[1]) - 1].strip()[:200]
    return f"\n  {line}" + ("\nWrite paths with / or in 'single quotes'." if "\\" in line else "")
