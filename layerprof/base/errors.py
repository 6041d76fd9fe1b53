"""Errors that are reported to the user without a traceback."""

import difflib
from collections.abc import Iterable


class LayerprofError(Exception):
    """An operation failed for a reason that is external to layerprof."""

    exit_status = 1

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython prints instead of a traceback."""
        return [f"{type(self).__name__}: {self}"]


class InputError(LayerprofError, ValueError):
    """Invalid input was rejected before any measurement started."""

    exit_status = 2


def make_choice_error(key: str, value: object, choices: Iterable[object]) -> InputError:
    """Return the error for a `key` whose `value` is not one of `choices`."""
    return InputError(f"{key} = {value!r} is not valid{format_choices(value, choices)}")


def format_choices(value: object, choices: Iterable[object]) -> str:
    """Return an error message suffix that lists `choices` and the closest match to `value`."""
    names = [str(choice) for choice in choices]
    matches = difflib.get_close_matches(str(value).lower(), names, n=1, cutoff=0.7)
    suggestion = f" (did you mean {matches[0]}?)" if matches else ""
    return f"{suggestion}; the choices are {', '.join(names)}"
