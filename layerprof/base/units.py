"""Parsing and formatting of quantities with units."""

import math
import re

BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")


def parse_bytes(text: str) -> int:
    """Parse a size. K, KB and KiB all mean 1024 bytes, as is conventional for cache sizes."""
    match = re.fullmatch(r"\s*(\d{1,15}(?:\.\d{1,15})?)\s*(?:([kmg])i?)?b?\s*", text.lower())
    if not match:
        raise ValueError('write a size as bytes, or like "32 KiB" or "8 MiB"')
    return int(float(match[1]) * 1024 ** " kmg".index(match[2] or " "))


def format_bytes(byte_count: float) -> str:
    """Format a size with a binary prefix, such as "32 KiB"."""
    power = min(int(math.log2(max(byte_count, 1)) / 10), len(BYTE_UNITS) - 1)
    return f"{byte_count / 1024**power:.4g} {BYTE_UNITS[power]}"


def format_seconds(seconds: float) -> str:
    """Format a duration with three significant digits, such as "1.25 ms"."""
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if abs(seconds) >= 0.9995 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def format_seconds_range(low: float, high: float) -> str:
    """Format a range of durations, such as "1 ms to 2 ms"."""
    return f"{format_seconds(low)} to {format_seconds(high)}"


def format_quantity(value: float) -> str:
    """Format a number with three significant digits and an SI prefix, such as "1.5 M"."""
    for prefix, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(value) >= 0.9995 * scale:
            return f"{value / scale:.3g} {prefix}"
    return f"{value:.3g}"
