"""Formatting of names, numbers, lists and tables for display."""

from collections.abc import Iterable, Sequence


def format_literal(text: object, max_length: int = 60) -> str:
    """Return user-supplied `text` as one printable line, which is valid in XML.

    Text longer than `max_length` is elided in the middle.
    """
    line = "".join(character if character.isprintable() else " " for character in str(text))
    half = (max_length - 1) // 2
    return line if len(line) <= max_length else f"{line[:half]}…{line[-half:]}"


def format_ratio(ratio: float) -> str:
    """Format `ratio` as a factor, such as "3.14×"."""
    return f"{ratio:,.0f}×" if 999.5 <= ratio < 1e7 else f"{ratio:.3g}×"


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage. A positive value is never rounded to zero."""
    if 0 < fraction < 0.0005:
        return "<0.1%"
    return f"{fraction:.0%}" if fraction >= 0.0995 else f"{fraction:.1%}"


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or plural of `noun`, such as "2 threads"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_list(items: Iterable[str], max_items: int = 6, separator: str = ", ") -> str:
    """Join the first `max_items` distinct items, and append the number of omitted ones."""
    texts = list(dict.fromkeys(items))
    suffix = f" and {len(texts) - max_items:,} more" if len(texts) > max_items else ""
    return separator.join(texts[:max_items]) + suffix


def format_table(rows: Sequence[Sequence[str]], align_right: bool = False) -> str:
    """Align `rows` in columns. Lines are not truncated to the terminal's width."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pad, gap = (str.rjust, " ") if align_right else (str.ljust, "  ")
    return "\n".join(gap.join(map(pad, row, widths)).rstrip() for row in rows)


def format_setting(value: object) -> str:
    """Format a value of one of a sweep's axes."""
    if value is None:
        return "(none)"
    return f"{value:.12g}" if isinstance(value, float) else str(value)
