import dataclasses

from layerprof.render.explain import Cause, Finding
from layerprof.render.report.findings import remove_repetitions

LOCK = Cause("lock", "a lock", "a.c:3", None, "It waits.", "Use atomics.", "", "a", 2)
SERIAL = Cause("serial", "serial code", "", 2.0, "Half is serial.", "Parallelize.", "", "a", 2)
DIAGNOSIS = Finding(
    "cause",
    "a: a lock at a.c:3",
    "a lock at a.c:3: It waits.\nserial code: Half is serial.",
    "Use atomics. Parallelize.",
    {"causes": [dataclasses.asdict(LOCK), dataclasses.asdict(SERIAL)]},
    impl="a",
)
PAIR_TEXT = "The times are:\nThe cause is a lock. It waits.\nSerial code: Half is serial."
PAIR = Finding("pair", "a is slower", PAIR_TEXT, "Parallelize.", impl="a")


def test_evidence_and_remedies_are_stated_once_for_a_variant():
    diagnosis, pair = remove_repetitions([DIAGNOSIS, PAIR], [LOCK])
    assert diagnosis.text == "It waits.\nserial code: Half is serial."
    assert diagnosis.remedy == "Parallelize."
    assert (pair.text, pair.remedy) == ("The times are:\nThe cause is a lock.", "")


def test_another_variant_or_case_keeps_its_text():
    others = [dataclasses.replace(PAIR, impl="b"), dataclasses.replace(PAIR, case="layer 1")]
    assert remove_repetitions([DIAGNOSIS, *others], [LOCK])[1:] == others
