"""Every released format opens completely. Never change or replace the stored runs."""

import csv
from pathlib import Path

import pandas as pd
import pytest

import layerprof
from layerprof.render.report.page import render_page
from layerprof.store import columns

DATA = Path(__file__).parent.parent / "data"
RUNS = [DATA / f"format-{number}" for number in range(1, columns.FORMAT + 1)]
FILES = [path for run in RUNS for path in sorted(run.glob("*.csv"))]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_cell_is_read(path):
    run, table = path.parent, path.stem
    df = getattr(layerprof.load(run), "df" if table == "results" else table)
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(df) == len(rows) > 0
    for stored_row, loaded_row in zip(rows, df.to_dict("records"), strict=True):
        for name, cell in stored_row.items():
            if pd.isna(loaded_row[name]):
                assert cell == "", name
            elif isinstance(loaded_row[name], str | bool):
                assert str(loaded_row[name]).lower() == (cell.lower() or "false"), name
            else:
                assert loaded_row[name] == pytest.approx(float(cell), rel=1e-6), name


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
@pytest.mark.slow
def test_a_stored_run_can_be_explained_compared_and_reported(run):
    results = layerprof.load(run)
    pair = ("baseline:1:function=activate", "baseline:2:function=activate")
    assert results.explain(pair).ratios["IC"] == 1
    assert not layerprof.compare(results, results).regressed
    assert "misses_per_1000" in render_page(results, [])
