"""Describes an exception of the measured code for a point's note."""

MAX_MESSAGE_LENGTH = 300  # characters


def format_exception(error: BaseException) -> str:
    """Return the type and the message of `error` as one printable line."""
    import traceback

    words = traceback.format_exception_only(error)[-1].split()
    return "".join(filter(str.isprintable, " ".join(words)))[:MAX_MESSAGE_LENGTH]
