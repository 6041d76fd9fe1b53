"""Command lines, which are executed without a shell, and patterns for their output."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from layerprof.base import formatting as fmt

PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|<|\d?>>?(&\d)?")
QUOTED_TEXT = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""")
SHELL_SYNTAX = re.compile(r"[*?$`;|&<>]")


def _parse_command(command: object) -> list[str]:
    """Return the arguments of `command`: a string is split by shell rules, and a list is kept."""
    if isinstance(command, str):
        try:
            unquoted, command = shlex.split(command, posix=False), shlex.split(command)
        except ValueError:
            raise ValueError("a quote is not closed, or it ends in a backslash") from None
        for word in filter(SHELL_OPERATOR.fullmatch, unquoted):
            raise ValueError(f"no shell runs it, so {word} would be an argument; use sh -c '...'")
    if not isinstance(command, list | tuple) or not command or command[0] == "":
        raise ValueError('it must be a program and its arguments, as in "./prog -n {n}"')
    words = [str(word) for word in command]
    if any("\0" in word for word in words):
        raise ValueError("it contains a null byte")
    return words


def _parse_control_command(command: object) -> list[str]:
    """Also reject unquoted wildcards: `rm -f *.ckpt` would remove nothing, and succeed."""
    words = _parse_command(command)
    if isinstance(command, str) and (match := SHELL_SYNTAX.search(QUOTED_TEXT.sub("", command))):
        raise ValueError(f"no shell runs it, so {match[0]} has no effect; use sh -c '...'")
    return words


def compile_capture(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.MULTILINE)


def _check_capture(pattern: str) -> str:
    try:
        group_count = compile_capture(pattern).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is not a regular expression: {error}") from None
    if group_count != 1:
        raise ValueError(
            f"it has {fmt.format_count(group_count, 'group')}, and needs one around the number, "
            r"as in 'rate: (\S+)'"
        )
    return pattern


Command = Annotated[list[str], BeforeValidator(_parse_command)]
ControlCommand = Annotated[list[str], BeforeValidator(_parse_control_command)]
CapturePattern = Annotated[str, AfterValidator(_check_capture)]


def find_placeholders(words: Sequence[str]) -> list[str]:
    """Return the distinct names that occur as `{name}` in `words`."""
    return list(dict.fromkeys(name for word in words for name in PLACEHOLDER.findall(word)))


def expand_placeholders(words: Sequence[str], values: Mapping[str, object]) -> list[str]:
    """Replace each `{name}` that is in `values`, without splitting words. Others are unchanged."""

    def format_value(placeholder: re.Match[str]) -> str:
        value = values.get(placeholder[1], placeholder[0])
        return fmt.format_setting(value) if isinstance(value, bool) else str(value)

    return [PLACEHOLDER.sub(format_value, word) for word in words]
