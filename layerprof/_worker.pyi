from collections.abc import Callable, Sequence
from types import ModuleType

def serve(host: ModuleType, requests: str, replies: str, /) -> int: ...
def send_heartbeat() -> None: ...
def compare_arrays(
    inputs: Sequence[object],
    outputs: Sequence[tuple[str, object]],
    variant: Callable[[], object],
    reference: Callable[[], object],
    restore: Callable[[], object],
    terms: int,
    tolerance: tuple[float, float] | None,
    /,
) -> str: ...
