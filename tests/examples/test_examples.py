"""Each example is correct and shows the effect that its README describes. Nothing is timed."""

import itertools
import random
from pathlib import Path

import pytest

from layerprof import InputError
from layerprof.config.files import read_toml

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
L1 = {"l1": {"size": "4 KiB", "ways": 8, "line": 64}}


def load_example_config(name, **params):
    config = read_toml(EXAMPLES / name / f"{name}.toml")
    small = {"params": config["params"] | params, "threads": 2, "counters": "simulated"}
    return config | small | {"model": None, "impl": None}


@pytest.fixture
def run_example(measure, monkeypatch):
    """Run an example, and return each point's row with its thread rows, by variant and schedule."""

    def run(name, keys=None, **params):
        monkeypatch.chdir(EXAMPLES / name)
        rows_by_label = {}
        for rows in measure(**load_example_config(name, **params) | (keys or {})):
            (row,) = rows["results"]
            assert (row["status"], row["race_check"]) == ("ok", "passed"), row["note"]
            label = f"{row['impl']} {row.get('schedule', '')}".strip()
            rows_by_label[label] = row | {"threads": rows["threads"]}
        return rows_by_label

    return run


@pytest.fixture
def _no_valgrind(monkeypatch):
    """Disable instruction counts, which would dominate a test that needs only cache misses."""
    monkeypatch.setattr("layerprof.sweep.sources.Instructions.is_enabled", lambda _: False)


@pytest.fixture
def plan_knapsack(plan, tmp_path, monkeypatch):
    """Return a function that plans the knapsack example for an objects file with given content."""

    def make(content):
        monkeypatch.chdir(EXAMPLES / "knapsack")
        (tmp_path / "objects.txt").write_bytes(content)
        keys = load_example_config("knapsack", objects=str(tmp_path / "objects.txt"))
        return plan(**keys | {"counters": "time", "races": False})

    return make


def test_knapsack_states_its_iterations_and_the_bytes_of_each_variant(run_example, tmp_path):
    (tmp_path / "few.txt").write_text("4 999\n300 5\n0 1\n2000 90\n700 6\n")
    rows_by_label = run_example("knapsack", {"counters": "time"}, objects=str(tmp_path / "few.txt"))
    assert {impl: (row["items"], row["bytes"]) for impl, row in rows_by_label.items()} == {
        "baseline": (4000, 5 * 4000),
        "table": (4000, 5 * 4000),
        "two_rows": (4000, 2 * 4000),
    }


def test_knapsack_matches_exhaustive_search(measure, tmp_path, monkeypatch):
    rng = random.Random(1)
    objects = [(rng.randint(0, 60), rng.randint(0, 99)) for _ in range(12)]
    subsets = (
        list(itertools.compress(objects, bits)) for bits in itertools.product((0, 1), repeat=12)
    )
    best = max(sum(p for _, p in subset) for subset in subsets if sum(w for w, _ in subset) <= 150)
    (tmp_path / "objects.txt").write_text("12 150\n" + "".join(f"{w} {p}\n" for w, p in objects))
    # A variant that returns 0 fails the check, whose note contains the reference's result.
    source = (EXAMPLES / "knapsack" / "knapsack.cpp").read_text("utf-8")
    (tmp_path / "knapsack.cpp").write_text(source.replace("fill(rows_);", "best_[0] = 0;"))
    monkeypatch.chdir(tmp_path)
    keys = {"impl": "two_rows", "threads": 1, "counters": "time", "races": False}
    (rows,) = measure(
        **load_example_config("knapsack") | keys | {"flags": f"-O0 '-I{EXAMPLES}/knapsack'"}
    )
    assert f"best[0] is 0, expected {best} " in rows["results"][0]["note"]


def test_knapsack_accepts_bom_titles_comments_and_separators(plan_knapsack):
    bundled = (EXAMPLES / "knapsack" / "objects.txt").read_bytes()
    irregular = b"\xef\xbb\xbfMy objects\r\n\r\n2;9\r\n 3\t4 # light\r\n;\r\n5, 6,\r\n\r\n"
    for content, items in ((bundled, 200 * 100_001), (irregular, 20)):
        assert [size.items for size in plan_knapsack(content).sizes.values()] == [items]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", 'no "count capacity" line'),
        (b"3 9\n1 2\n", "declares 3 objects, but the file has 1"),
        (b"1 9\n1.5 2\n", 'line 2 must be "weight profit"'),
        (b"1 -9\n1 2\n", 'line 1 must be "count capacity"'),
        (b"2 9\n1 2000000000\n1 2000000000\n", "profits add up to more than"),
        (b"50000 2000000000\n" + 50000 * b"1 2\n", r"needs up to 1\.066 PiB of memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_knapsack_rejects_invalid_file(content, message, plan_knapsack):
    with pytest.raises(InputError, match=message):
        plan_knapsack(content)


def test_pairs_shows_the_imbalance_of_a_triangle(run_example):
    rows_by_label = run_example("pairs", points=400)
    thread0_fraction = {name: row["IC"] / row["TIC"] for name, row in rows_by_label.items()}
    assert thread0_fraction["half static"] == pytest.approx(0.75, abs=0.02)
    assert thread0_fraction["half static,1"] == pytest.approx(0.5, abs=0.02)
    assert rows_by_label["half static"]["TIC"] == pytest.approx(
        rows_by_label["squared"]["TIC"] / 2, rel=0.1
    )


@pytest.mark.usefixtures("_no_valgrind")
def test_binning_shows_contention_and_false_sharing(run_example):
    rows_by_label = run_example("binning", particles=3000)
    sharing = {name for name, row in rows_by_label.items() if "false sharing" in row["note"]}
    assert {"cell_locks", "interleaved"} <= sharing
    assert not {"baseline", "private_grids"} & sharing
    entries = {
        name: sum(t["criticals"] for t in row["threads"]) for name, row in rows_by_label.items()
    }
    assert (entries["one_lock"], entries["private_grids"], entries["sorted"]) == (3000, 2, 0)


@pytest.mark.usefixtures("_no_valgrind")
def test_stencil_shows_capacity_misses_and_shared_lines(run_example):
    rows_by_label = run_example(
        "stencil", {"cache": L1}, height=100, width=304, block_height=50, block_width=76
    )
    misses = {name: row["Tmisses"] for name, row in rows_by_label.items()}
    lines = 100 * 304 / 8
    assert misses["rows"] == pytest.approx(4 * lines, rel=0.1)  # `in` is fetched three times
    assert misses["blocks"] == pytest.approx(2 * lines, rel=0.2)
    assert misses["columns static"] > 4 * misses["rows"]
    assert "false sharing in out" in rows_by_label["columns static,1"]["note"]
