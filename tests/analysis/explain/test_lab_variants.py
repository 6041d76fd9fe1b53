"""The lab's variants on a small layer. Only counts are checked, so the machine may be busy."""

import pytest

from layerprof.analysis.explain.caveats import CaveatKind
from layerprof.analysis.explain.lines import HotLines

from .queries import get_caveats, select_findings

pytestmark = pytest.mark.slow

OUTPUTS, BATCH, TILE = 32, 4, 4
TILES = OUTPUTS // TILE


@pytest.fixture(scope="module")
def results(run_sweep):
    model = {"input": [4096], "layers": [{"type": "fc", "outputs": OUTPUTS}]}
    variants = ["baseline", "nn", "b", "n", "i"]
    keys = {"threads": [1, 2], "budget": 0.01, "races": False, "counters": "simulated"}
    with pytest.MonkeyPatch.context() as patch:
        # On some processors, memset would clear a scratch row with a single `rep stosb`.
        patch.setenv("GLIBC_TUNABLES", f"glibc.cpu.x86_rep_stosb_threshold={2**30}")
        return run_sweep(model=model, impl=variants, **keys)


@pytest.mark.parametrize(
    ("impl", "regions", "criticals"),
    [
        ("baseline", 0, 0),
        ("nn", 1, TILES),
        ("b", TILES, 0),
        ("n", TILES * BATCH, OUTPUTS * BATCH),
        ("i", OUTPUTS * BATCH, 0),
    ],
)
def test_regions_and_critical_entries(results, impl, regions, criticals):
    threads = results.threads.query("impl == @impl and omp_threads == 2")
    assert threads["regions"].tolist() == [regions, regions]
    assert threads["criticals"].sum() == criticals


@pytest.mark.parametrize(
    "columns",
    [
        ["user_time", "kernel_time", "off_cpu_time"],
        ["serial_time", "work_time", "barrier_time", "lock_time", "fork_join_time"],
    ],
)
def test_per_thread_times_add_up_to_et(results, columns):
    threads = results.threads.merge(results.df[["point", "ET"]])
    assert threads[columns].sum(axis=1).tolist() == pytest.approx(threads["ET"].tolist())


def test_the_extra_instructions_of_n_are_its_scratch_row_and_critical_section(results):
    (finding,) = (lines for lines in select_findings(results, HotLines) if lines.row.impl == "n")
    directives = {line.source.code: line.source.directive for line in finding.excess.added_lines}
    assert [directives[code] for code in directives if "total[i] += sums[i];" in code] == [
        "critical"
    ]
    assert any("tensor_t<T> sums(" in code for code in directives)
    assert not any("grad * weights" in code for code in directives)


def test_estimated_cycles_are_labelled(results):
    pair = ("i:2", "nn:2")
    assert "cycles: estimated" in results.explain(pair).findings[0].text
    assert CaveatKind.ESTIMATED_CYCLES in get_caveats(results, pair=pair)


def test_every_finding_has_a_remedy(results):
    findings = results.explain().findings
    assert {"ranking", "scaling", "lines", "limits"} <= {finding.kind for finding in findings}
    assert all(finding.text and finding.remedy for finding in findings)
