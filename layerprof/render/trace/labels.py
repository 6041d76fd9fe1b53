"""Labels for the points and the cache of a trace."""

from collections.abc import Sequence

from layerprof.base import formatting as fmt
from layerprof.base.units import format_bytes
from layerprof.config.cache import Cache
from layerprof.store.rows import ResultRow


def format_point_labels(
    rows: Sequence[ResultRow], params: Sequence[str], separator: str = " on "
) -> list[str]:
    """Return for each row its variant, `separator`, thread count and distinguishing settings."""
    return [
        ", ".join([row.impl + separator + fmt.format_count(row.omp_threads, "thread"), *settings])
        for row, settings in zip(rows, list_distinguishing_settings(rows, params), strict=True)
    ]


def list_distinguishing_settings(
    rows: Sequence[ResultRow], params: Sequence[str]
) -> list[list[str]]:
    """Return for each row its values of the settings that vary within at least one variant."""
    all_settings = [_format_settings(row, params) for row in rows]
    variant_count = len({row.impl for row in rows})

    def is_varying(key: str) -> bool:
        pairs = zip(rows, all_settings, strict=True)
        return len({(row.impl, settings.get(key)) for row, settings in pairs}) > variant_count

    varying_keys = set(filter(is_varying, set().union(*all_settings)))
    return [
        [text for key, text in settings.items() if key in varying_keys] for settings in all_settings
    ]


def format_common_settings(rows: Sequence[ResultRow], params: Sequence[str]) -> str:
    """Return the settings, other than the isa, that are equal in all `rows`."""
    first, *others = (_format_settings(row, params) for row in rows)
    return ", ".join(
        text
        for key, text in first.items()
        if key != "isa" and all(other.get(key) == text for other in others)
    )


def describe_l1(cache: Cache) -> str:
    """Return a phrase with the size, associativity and replacement policy of the L1 cache."""
    assert cache.l1
    policy = {"lru": "LRU", "plru": "tree pseudo-LRU"}[cache.l1.policy]
    return f"each core's {format_bytes(cache.l1.size)} L1 ({cache.l1.ways}-way, {policy})"


def _format_settings(row: ResultRow, params: Sequence[str]) -> dict[str, str]:
    """Return the text for each setting that has a value in `row`."""
    sizes = {"batch": row.training_inputs_count} | {name: row.get_value(name) for name in params}
    texts = {
        "full_name": row.full_name,
        "dtype": row.dtype,
        "isa": row.isa,
        **{
            name: f"{name} {fmt.format_setting(value)}"
            for name, value in sizes.items()
            if value is not None
        },
        "compiler": row.compiler,
        "flags": row.flags,
    }
    return {key: text for key, text in texts.items() if text}
