"""What changes a run's fingerprint."""

import os
import sys
from pathlib import Path

import pytest

from layerprof.sweep.metadata import compute_fingerprint


@pytest.mark.slow
def test_the_fingerprint_covers_a_kernels_text(tmp_path, plan):
    kernel = tmp_path / "k.cpp"
    original = (Path(__file__).parent / "sources" / "pages.cpp").read_text()
    keys = {"kernels": kernel, "model": None, "impl": None, "counters": "time", "races": False}
    fingerprints = []
    for text in (original, original.replace("* 16 *", "* 8 *"), original):
        kernel.write_text(text)
        fingerprints.append(compute_fingerprint(plan(**keys)))
    assert fingerprints[0] == fingerprints[2] != fingerprints[1]


def test_the_fingerprint_covers_a_closure_and_importable_modules(plan, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path), *(p for p in sys.path if "python" in p)])

    def get_fingerprint(factor):
        return compute_fingerprint(plan(model=None, impl=None, callables={"f": lambda: factor}))

    (module := tmp_path / "imported_later.py").write_text("")
    original = get_fingerprint(1)
    assert get_fingerprint(1) == original != get_fingerprint(2)
    os.utime(module, (1, 1))
    assert get_fingerprint(1) != original
