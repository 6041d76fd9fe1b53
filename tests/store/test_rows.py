import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layerprof.store.notes import Reason
from layerprof.store.point_record import PointRecord
from layerprof.store.reader import read_results
from layerprof.store.rows import (
    DETAIL_ROW_CLASSES,
    ROW_CLASSES,
    LineRow,
    ResultRow,
    ThreadRow,
    TraceRow,
)
from layerprof.store.schema import get_columns
from layerprof.store.subject import Subject

FORMAT_3 = Path(__file__).parents[1] / "data" / "format-3"
VALUES = {
    int: st.integers(0, 2**40),
    float: st.floats(allow_nan=False),
    str: st.text("ab ", min_size=1),
    bool: st.booleans(),
}


@settings(max_examples=30)
@given(row_class=st.sampled_from(list(ROW_CLASSES.values())), data=st.data())
def test_rows_survive_a_round_trip_through_a_dict_and_a_frame(row_class, data):
    values = {name: VALUES[column.kind] for name, column in get_columns(row_class).items()}
    if row_class is ResultRow:
        values["subject"] = st.sampled_from(Subject)
    cells = data.draw(st.lists(st.fixed_dictionaries({}, optional=values), min_size=1, max_size=2))
    rows = [row_class(**row_cells, extra={"tile": 8}) for row_cells in cells]
    assert [row_class.from_dict(row.to_dict()) for row in rows] == rows
    assert row_class.from_frame(pd.DataFrame([row.to_dict() for row in rows])) == rows


@pytest.mark.parametrize("name", ["ET", "tile", "extra", "update", "perf::FAULTS"])
def test_any_column_can_be_set_and_read_by_name(name):
    row = ResultRow()
    assert row.get_value(name) is None
    row.set_value(name, 2.0)
    assert row.get_value(name) == row.to_dict()[name] == 2.0
    assert (name in row.extra) == (name != "ET")


def test_stored_tables_have_typed_rows():
    data = read_results(FORMAT_3)
    rows = data.get_rows(ResultRow)
    assert all(row.subject is Subject.KERNEL for row in rows)
    assert {type(row.layer) for row in rows} <= {int, type(None)}
    assert set(rows[0].extra) == {*data.params, *data.metrics}
    for table, row_class in DETAIL_ROW_CLASSES.items():
        df = getattr(data, table)
        counts = {point: len(rows) for point, rows in data.group_rows_by_point(row_class).items()}
        assert counts == df["point"].value_counts().to_dict()
    assert {row.point for row in data.get_rows(ThreadRow, [1])} == {1}


def test_a_record_survives_a_round_trip_through_json():
    data = read_results(FORMAT_3)
    records = data.get_records(data.df["point"])
    assert len(records) == len(data.df)
    for record in records:
        record.timeline = {"traceEvents": []}
        values = json.loads(json.dumps(record.to_dict()))
        assert PointRecord.from_dict(values).to_dict() == values


def test_detail_rows_inherit_only_the_link_columns_and_the_sources():
    result = ResultRow(point=3, impl="a", omp_threads=2, function="activate", IC_source="papi")
    result.extra["time"] = 5  # a parameter with the name of a column of lines.csv
    note = Reason.NOT_ASKED_FOR.make_note()
    threads = [ThreadRow(), ThreadRow(thread=1, IC_source="blocks")]
    record = PointRecord(result, [note], threads, lines=[LineRow(file="a.c")], trace=[TraceRow()])
    tables = record.to_dict()
    assert tables["lines"] == [{"point": 3, "impl": "a", "omp_threads": 2, "file": "a.c"}]
    assert [row["IC_source"] for row in tables["threads"]] == ["papi", "blocks"]
    (trace_row,) = tables["trace"]
    assert [trace_row[name] for name in ("function", "time", "note")] == ["activate", 5, note.text]
    assert threads[0] == ThreadRow()
