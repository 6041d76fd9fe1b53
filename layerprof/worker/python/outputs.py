"""What a call computes: its result or, if that is None, the data that it changes."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from layerprof.worker.python.agreement import Reference, Rule
from layerprof.worker.python.snapshot import Snapshot
from layerprof.worker.python.values import freeze, is_comparable

RESULT = "result"


class Outputs(NamedTuple):
    values: dict[str, Any]  # frozen; by variable, or only RESULT
    is_returned: bool
    reachable: Collection[str]  # the names of the data that the call could have changed

    @classmethod
    def from_call(cls, result: object, snapshot: Snapshot) -> "Outputs":
        """Copy the outputs of the call that has just returned `result`."""
        values = snapshot.find_changed() if result is None else {RESULT: result}
        frozen = {name: freeze(value) for name, value in values.items()}
        return cls(frozen, result is not None, snapshot.data.keys())

    @property
    def is_comparable(self) -> bool:
        return any(map(is_comparable, self.values.values()))


def compare_outputs(
    actual: Outputs,
    expected: Outputs,
    rule: Rule,
    make_reference: Callable[[str], Reference | None] = lambda name: None,
) -> str:
    """Return how `actual` differs from `expected`, or "" if they agree.

    `make_reference` takes the name of one of the expected values.
    """

    def compare_values(actual_name: str, expected_name: str) -> str:
        values = actual.values[actual_name], expected.values[expected_name]
        return rule.describe_difference(*values, actual_name, make_reference(expected_name))

    if not actual.values or not expected.values:
        is_missing = bool(expected.values)
        return "it returns None and changes no data" if is_missing else ""
    shared_names = [name for name in expected.values if name in actual.values]
    if actual.is_returned or expected.is_returned or not shared_names:
        # One call writes in place what the other returns, and may also change scratch space.
        failures = (compare_values(a, e) for a in actual.values for e in expected.values)
        first_failure = next(failures)
        return first_failure if first_failure and all(failures) else ""
    for name in expected.values:
        if name in actual.reachable and name not in actual.values:
            return f"it does not change {name}"
    return next(filter(None, (compare_values(name, name) for name in shared_names)), "")
