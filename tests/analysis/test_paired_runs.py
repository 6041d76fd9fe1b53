"""Comparisons of the two stored sides of a paired measurement."""

import pytest

import layerprof
from layerprof.analysis.compare import paired

from ..synthetic_results import write_run
from .test_compare import make_row


def write_pair(root, ratios, new_id="x"):
    """The machine's speed changes far more from round to round than the code's does."""
    old = [1.0 + k % 5 for k in range(len(ratios))]
    new = [time * ratio for time, ratio in zip(old, ratios, strict=True)]
    for side, name, times in (("old", "x", old), ("new", new_id, new)):
        record = paired.build_pairing_record(name, {0: 0}) | {"side": side, "fingerprint": side}
        directory = write_run(root / side, [make_row(3 * times[0], ET_low=1, ET_high=5)], **record)
        rows = "".join(f"0,nn,2,{k},{time}\n" for k, time in enumerate(times))
        (directory / "samples.csv").write_text("point,impl,omp_threads,round,ET\n" + rows)
    return root / "old", root / "new"


@pytest.mark.parametrize(
    ("ratios", "verdict", "status"),
    [
        ([1.04, 1.06] * 4, "slower", 1),
        ([0.94, 0.96] * 4, "faster", 0),
        ([0.99, 1.01] * 4, "same", 0),
        ([0.95, 1.05] * 4, "unclear", 3),
        ([0.90, 1.01] * 4, "unclear", 0),
    ],
)
def test_stored_sides_are_judged_by_their_rounds(tmp_path, ratios, verdict, status):
    old, new = write_pair(tmp_path, ratios)
    comparison = layerprof.compare(old, new)
    assert ([change.verdict for change in comparison.changes], comparison.exit_status) == (
        [verdict],
        status,
    )
    assert layerprof.compare(new, old).changes[0].low == pytest.approx(1 / max(ratios))


def test_sides_of_different_comparisons_are_not_paired(tmp_path):
    comparison = layerprof.compare(*write_pair(tmp_path, [1.04] * 8, new_id="y"))
    assert (comparison.paired, comparison.threshold, comparison.changes[0].verdict) == (
        False,
        0.05,
        "unclear",
    )


def test_warm_and_cold_points_are_not_matched(tmp_path):
    rows = [make_row(1, caches="warm"), make_row(9, caches="cold")]
    comparison = layerprof.compare(*(write_run(tmp_path / side, rows) for side in ("old", "new")))
    assert [change.ratio for change in comparison.changes] == [1, 1]
