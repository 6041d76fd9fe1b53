"""Removes credentials and private paths from everything that is stored."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

MASK = "***"
# Shorter values are masked only where their option names them, since they occur in other text.
MIN_DISTINCTIVE_LENGTH = 6
# Paths under these directories identify no user or project, and are stored unchanged.
SYSTEM_DIRECTORIES = ("/bin", "/sbin", "/usr", "/lib", "/lib64", "/etc", "/dev", "/proc", "/sys")
# Keys whose values are identifiers or formulas that readers depend on.
VERBATIM_KEYS = ("fingerprint", "metrics", "impl", "dataset", "subject", "status", "reason")
USER_DEFINED_TABLES = (
    "commands",
    "params",
    "captures",
)  # their keys are names of variants or columns

_SECRET_NAME = (
    r"(?:[\w.-]*(?:key|token|secret|password|passwd|passphrase|credentials?|authorization)"
    r"|[\w.-]*(?:secret|password)[\w.-]*|(?:[\w.-]*[_.-])?(?:pass|pwd|auth))"
)
_VALUE = r"""(?P<value>"[^"]*"|'[^']*'|[^\s"'&;]+)"""
_SECRET_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"://[^\s/:@]*:(?P<value>[^\s/]+)@",
        r"\bauthorization: *(?:\w+ +)?(?P<value>[^\s\"']+)",
        rf"(?<![\w.-]){_SECRET_NAME}={_VALUE}",
        rf"(?<![\w.-])(?=-){_SECRET_NAME} +(?!--){_VALUE}",
        rf"(?<![\w.-]){_SECRET_NAME}(?:\": *|(?<=key): *|(?<=token): *){_VALUE}",
    )
]
_SECRET_OPTION = re.compile(rf"(?=-){_SECRET_NAME}", re.IGNORECASE)
_SECRET_ASSIGNMENT = re.compile(rf"({_SECRET_NAME}=)(.+)", re.IGNORECASE | re.DOTALL)
_PATH_START = r"(?:(?<![\w.~/*)}\]>-])|(?<=-[ILBo])|(?<=file://))"


def is_secret_name(name: str) -> bool:
    """Return whether an option, variable or parameter called `name` holds a credential."""
    return bool(re.fullmatch(_SECRET_NAME, name, re.IGNORECASE))


def find_secrets(arguments: Sequence[str]) -> Iterator[str]:
    """Yield the credentials in a command line."""
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if _is_secret_value(previous, argument):
            yield argument
        elif assignment := _SECRET_ASSIGNMENT.fullmatch(argument):
            yield assignment[2]
        for pattern in _SECRET_PATTERNS:
            yield from (match["value"].strip("\"'") for match in pattern.finditer(argument))


def _is_secret_value(option: object, argument: str) -> bool:
    return bool(_SECRET_OPTION.fullmatch(str(option))) and not argument.startswith("--")


class Redactor:
    """Masks credentials, and makes paths relative to `directory` or to the home directory.

    `secrets` are masked wherever they occur, as in a program's output. Each gets a mask of its
    own, so that the values of a swept parameter stay distinct.
    """

    def __init__(self, directory: Path, secrets: Iterable[str] = ()) -> None:
        self._directory, self._home = directory.resolve(), Path.home().resolve()
        self._masks = {
            secret: f"{MASK}{index + 1 if index else ''}"
            for index, secret in enumerate(dict.fromkeys(filter(None, secrets)))
        }
        # The two known directories are matched literally, since they may contain spaces.
        roots = sorted({str(self._directory), str(Path.home()), str(self._home)} - {"/"}, key=len)
        prefixes = "".join(f"{re.escape(root)}|" for root in reversed(roots))
        self._path_pattern = re.compile(rf"""{_PATH_START}(?:{prefixes}/\w)[^\s:,;"'`()|]*""")
        self.redact_text = functools.lru_cache(4096)(self._redact_text)

    def redact(self, value: Any, key: str = "") -> Any:
        """Return a redacted copy of a JSON value that is stored under `key`."""
        if key in VERBATIM_KEYS:
            return value
        if isinstance(value, str):
            return self._masks.get(value) or self.redact_text(value)
        if key in USER_DEFINED_TABLES and isinstance(value, Mapping):
            return {name: self.redact(item) for name, item in value.items()}
        if key == "sources" and isinstance(value, Mapping):
            return {self.redact_text(name): self._mask_known(text) for name, text in value.items()}
        if isinstance(value, Mapping):
            return {self.redact_text(name): self.redact(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [
                self._get_mask(item)
                if isinstance(item, str) and _is_secret_value(previous, item)
                else self.redact(item, key)
                for previous, item in zip(["", *value], value, strict=False)
            ]
        return value

    def resolve_path(self, stored_path: str) -> Path:
        """Return the absolute path that was stored as `stored_path`."""
        if stored_path.startswith("~/"):
            return self._home / stored_path[2:]
        return Path(os.path.normpath(self._directory / stored_path))

    def _get_mask(self, value: str) -> str:
        is_placeholder = value.startswith(MASK) or re.fullmatch(r"\{\w+\}", value)
        return value if is_placeholder else self._masks.get(value.strip("\"'"), MASK)

    def _mask_known(self, text: str) -> str:
        for secret in sorted(self._masks, key=len, reverse=True):
            if len(secret) >= MIN_DISTINCTIVE_LENGTH:
                text = text.replace(secret, self._masks[secret])
        return text

    def _redact_text(self, text: str) -> str:
        def mask_value(match: re.Match[str]) -> str:
            start, end = (index - match.start() for index in match.span("value"))
            return match[0][:start] + self._get_mask(match["value"]) + match[0][end:]

        text = self._mask_known(text)
        for pattern in _SECRET_PATTERNS:
            text = pattern.sub(mask_value, text)
        return self._path_pattern.sub(lambda match: self._shorten_path(match[0]), text)

    def _shorten_path(self, text: str) -> str:
        path = Path(os.path.normpath(text))
        if path.is_relative_to(self._directory) and self._directory != Path("/"):
            return str(path.relative_to(self._directory))
        for home in {self._home, Path.home()} - {Path("/")}:
            if path.is_relative_to(home):
                return str("~" / path.relative_to(home))
        root = str(Path(*path.parts[:2]))
        if root in SYSTEM_DIRECTORIES or not os.path.isdir(root):  # noqa: PTH112 (never raises)
            return text
        return os.path.relpath(path, self._directory)
