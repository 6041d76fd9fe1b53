"""The wording and the layout of explanations."""

import re
from pathlib import Path

import pytest

import layerprof
from layerprof.analysis.explain.causes import CauseKind, Evidence
from layerprof.analysis.explain.caveats import CaveatKind
from layerprof.analysis.explain.findings import FindingData
from layerprof.render.explain.causes import CAUSE_DESCRIPTIONS
from layerprof.render.explain.caveats import CAVEAT_TEMPLATES
from layerprof.render.explain.dispatch import describe_evidence, render_finding

from ..synthetic_results import make_point, write_run

STORED_DIRECTORY = Path(__file__).parents[1] / "analysis" / "explain" / "stored"


def test_every_finding_cause_and_caveat_has_a_wording():
    assert set(render_finding.registry) == {object, *FindingData.__subclasses__()}
    assert set(describe_evidence.registry) == {object, *Evidence.__subclasses__()}
    assert set(CAUSE_DESCRIPTIONS) == set(CauseKind)
    assert set(CAVEAT_TEMPLATES) == set(CaveatKind)


@pytest.mark.parametrize(
    ("run", "kernel", "pattern"),
    [
        ("team", "one_large_task", r"One of 8 tasks holds 8\d% of the work"),
        ("team", "libc_rand", "rand of libc, which takes a lock"),
        ("team", "libc_drand48", "one state for all threads"),
        ("one_thread", "dot_product", "4 addss.*adds their elements in order"),
    ],
)
def test_the_evidence_states_its_specifics(run, kernel, pattern):
    (row,) = layerprof.load(STORED_DIRECTORY / run).explain(only=f"kernel={kernel}").summary
    assert re.search(pattern, row.cause.evidence)


@pytest.mark.parametrize(("case_count", "variant_count"), [(1, 3), (1, 60), (7, 6), (80, 2)])
def test_the_summary_fits_one_screen(tmp_path, case_count, variant_count):
    rows = [
        make_point(f"v{variant}", threads, 1.0 + variant + layer, layer=layer)
        for layer in range(case_count)
        for variant in range(variant_count)
        for threads in (1, 2)
    ]
    rows.append(make_point("bad", 2, None, status="wrong", note="it raced " * 100, layer=0))
    explanation = layerprof.load(write_run(tmp_path, rows, finished=False)).explain()
    assert len(str(explanation).splitlines()) <= 40
    assert len(explanation.summary) == case_count * variant_count + 1
    assert [action.name for action in explanation.actions] == ["wrong", "unexplained"]
