import csv
import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layerprof.base import limits
from layerprof.base.errors import InputError
from layerprof.store import columns
from layerprof.store.reader import read_results

from ..synthetic_results import make_counts, make_point, make_thread_rows, write_run

LAB_TABLE = Path(__file__).parent.parent / "data" / "lab_table.txt"
ROWS = [
    make_point("baseline", 1, 0.0125, **make_counts(1)),
    make_point("=tiled", 1, 1.25, tile=8, flags="-O2", note='a; b, "c" | d'),
    make_point("=tiled", 1, 2.5e-7, tile=16, flags="-O2"),
    make_point("=tiled", 4, None, tile=16, flags="-O2", status="crashed"),
]
few_examples = settings(max_examples=40)


@pytest.fixture
def run(tmp_path):
    return write_run(
        tmp_path / "results" / "my run",
        ROWS,
        params=["tile"],
        metrics={"ms": "ET * 1000"},
        tables={"threads": make_thread_rows(ROWS)},
    )


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


def update_run_file(directory, **keys):
    path = directory / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def read_text(directory, text):
    (directory / "table.csv").write_text(text, encoding="utf-8", newline="")
    return read_results(directory / "table.csv")


def test_a_directory_is_typed_complete_and_derived(run):
    results = read_results(run)
    df = results.df
    assert (results.name, results.params, results.directory) == ("my run", ["tile"], run)
    assert list(df) == columns.build_results_header(["tile"], [], ["ms"])
    assert list(df["impl"][:2]) == ["baseline", "=tiled"]
    assert list(df["tile"]) == [pd.NA, 8, 16, 16]
    assert list(df["oversubscribed"]) == [False, False, False, True]
    assert df["ms"][0] == 12.5
    assert df["vs_baseline"][1] == 0.01
    assert df[["ET", "IC", "reps", "IC_source"]].iloc[3].isna().all()
    assert list(results.threads["point"]) == [0, 1, 2]
    assert list(results.samples) == list(columns.SAMPLES)
    assert results.samples["round"].dtype == "Int64"


@pytest.mark.parametrize("relative_path", ["results.csv", "run.json", "..", "../.."])
def test_other_ways_to_name_a_run(run, relative_path):
    assert read_results(run / relative_path).run == read_results(run).run


def test_several_runs_are_listed(run):
    write_run(run.parent / "other", ROWS, params=["tile"])
    with pytest.raises(InputError, match=r"2 runs; name one: .*my run, .*other"):
        read_results(run.parent.parent)


def test_a_standalone_copy_knows_its_parameters_and_keeps_other_columns(run, tmp_path):
    read_results(run).df.assign(grade=list("ABCD")).to_csv(tmp_path / "copy.csv")
    results = read_results(tmp_path / "copy.csv")
    assert (results.name, results.params, results.run) == ("copy", ["tile"], {})
    assert list(results.df["grade"]) == list("ABCD")
    assert results.df["ms"][0] == 12.5


def test_a_parameter_is_found_where_columns_were_moved(tmp_path):
    results = read_text(tmp_path, "ET,impl,omp_threads,tile\n4,a,1,8\n6,a,1,16\n2,a,2,16\n")
    assert results.params == ["tile"]
    assert results.df["speedup"][2] == 3


@pytest.mark.slow
def test_an_unfinished_run_opens_wherever_it_was_truncated(run):
    update_run_file(run, finished=False)
    content = (run / "results.csv").read_bytes()
    for size in range(0, len(content), 97):
        (run / "results.csv").write_bytes(content[:size])
        results, row_count = read_results(run), max(content[:size].count(b"\n") - 1, 0)
        assert list(results.df["point"]) == list(range(row_count))
        assert set(results.threads["point"]) == set(range(min(row_count, 3)))


def test_a_finished_run_that_was_truncated_is_rejected(run):
    (run / "results.csv").write_bytes((run / "results.csv").read_bytes()[:-40])
    with pytest.raises(InputError, match="line 5: the row has"):
        read_results(run)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"format": 99, "layerprof": "3.0"}, "format 99.*upgrade to layerprof 3.0"),
        ({"format": None}, "no format number"),
        ({"name": "../outside"}, "cannot name a directory"),
        ({"params": "tile"}, "params = tile is not valid"),
        ({"config": {"metrics": {"x": "__import__('os')"}}}, "may contain only"),
    ],
)
def test_a_bad_run_file_is_rejected(run, keys, message):
    update_run_file(run, **keys)
    with pytest.raises(InputError, match=message):
        read_results(run)


@pytest.mark.parametrize(("traced", "rows"), [("abc", 1), ("xyz", 0)])
def test_only_a_trace_of_the_same_code_is_read(run, traced, rows):
    update_run_file(run, fingerprint="abc")
    (run / "trace.csv").write_text("impl,omp_threads,thread,tensor\nb,4,0,weights\n")
    (run / "trace.json").write_text(json.dumps({"fingerprint": traced}))
    assert len(read_results(run).trace) == rows


def test_the_labs_table_is_per_call_and_named():
    results = read_results(LAB_TABLE)
    row = results.df.set_index(["impl", "omp_threads"]).loc["i", 4]
    assert len(results.df) == 20
    assert (row["ET"], row["IC"], row["runtime"]) == pytest.approx((0.057, 8.26e7, 0.285))
    assert (row["CPI"], row["CT"]) == pytest.approx((0.722, 9.54e-10), rel=0.005)
    assert (row["clock_MHz"], row["layer"], row["status"]) == (1900, 14, "ok")
    assert results.get_sources("TIC") == ["extrapolated", "papi"]
    assert results.df["ET_low"].isna().all()


def test_the_labs_raw_csv_reads_as_its_padded_table(tmp_path):
    lines = LAB_TABLE.read_text().splitlines()
    raw = "\n".join(re.sub(r" *\|", ",", line) for line in lines if not line.startswith("-"))
    pd.testing.assert_frame_equal(read_text(tmp_path, raw).df, read_results(LAB_TABLE).df)


@pytest.mark.slow
@few_examples
@given(
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    preamble=st.sampled_from(["", "\ufeff", "sep=;\n", "My results, by omp_threads\n\n"]),
    case=st.sampled_from([str, str.upper, str.lower]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    margins=st.tuples(st.integers(0, 1), st.integers(0, 2)),
    integer_format=st.sampled_from(["{}", "{}.0", " {} ", "{}.00E+00"]),
    empty_rows=st.booleans(),
)
def test_a_round_trip_through_a_spreadsheet_changes_nothing(
    scratch,
    separator,
    decimal,
    newline,
    preamble,
    case,
    quoting,
    margins,
    integer_format,
    empty_rows,
):
    directory = write_run(scratch / "run", ROWS, params=["tile"])
    expected = read_results(directory).df
    header, *rows = csv.reader((directory / "results.csv").read_text().splitlines())

    def format_cell(cell):
        if re.fullmatch(r"[\d.e+-]+", cell):
            return (integer_format.format(cell) if cell.isdigit() else cell).replace(".", decimal)
        return cell.upper() if cell in ("True", "False") else cell

    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting)
    for row in [list(map(case, header)), *(list(map(format_cell, row)) for row in rows)]:
        writer.writerow([""] * margins[0] + row + [""] * margins[1])
        writer.writerows([[], [""] * len(row)] * empty_rows)
    (directory / "results.csv").write_text(preamble + text.getvalue(), encoding="utf-8", newline="")
    pd.testing.assert_frame_equal(read_results(directory).df, expected)


@pytest.mark.slow
@few_examples
@given(name=st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1))
def test_any_name_comes_back_as_it_was_written(scratch, name):
    rows = [make_point(name, 1, 0.5, schedule=name)]
    config = {"params": {"schedule": [name]}}
    df = read_results(write_run(scratch / "names", rows, params=["schedule"], config=config)).df
    assert (df["impl"][0], df["schedule"][0]) == (name, name)


@pytest.mark.slow
@few_examples
@given(data=st.data())
def test_a_damaged_table_is_read_or_rejected_and_never_crashes(scratch, data):
    original = (write_run(scratch / "original", ROWS, params=["tile"]) / "results.csv").read_text()
    text = data.draw(st.sampled_from([original, LAB_TABLE.read_text()[:1200]]))
    start = data.draw(st.integers(0, len(text)))
    insertion = data.draw(st.text(',;|"\n\r\0 -.e09x', max_size=4))
    try:
        results = read_text(
            scratch, text[:start] + insertion + text[start + data.draw(st.integers(0, 9)) :]
        )
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert (results.df["omp_threads"] >= 1).all()


@pytest.mark.parametrize(
    "row", ["a;1;0,5;1.234.567", "a;1;0.5;1,234,567", "a;1;0,5;1\u202f234\u202f567"]
)
def test_thousands_separators_follow_the_decimal_mark(tmp_path, row):
    df = read_text(tmp_path, f"impl;omp_threads;ET;IC\n{row}\n").df
    assert (df["ET"][0], df["IC"][0]) == (0.5, 1234567)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b,c\n1,2,3\n", "needs a header with the column omp_threads"),
        ("impl,omp_threads,IC\na,1,3\n", "no column ET"),
        ("impl,omp_threads,ET,ET\na,1,3,4\n", "the column ET twice"),
        ("impl,omp_threads,ET\n\na,1,fast\n", "line 3: ET = 'fast' is not a number"),
        ("impl,omp_threads,ET\na,1.5,1\n", "omp_threads = '1.5' is not an integer"),
        ("impl,omp_threads,ET\na,0,1\n", "omp_threads = '0' is not at least 1"),
        ("impl,omp_threads,ET\na,1,0,5\n", "line 2: the row has 4 cells, but the header has 3"),
        ("impl,omp_threads,ET\na,1,2\nmean,,2\n", "line 3: omp_threads is empty"),
        ("impl,omp_threads,ET\na,1,2\na,1,3\n", "line 3: the row repeats"),
        ("impl,omp_threads,ET,status\na,1,2,fine\n", "status = 'fine' is not one of ok"),
        ("impl;omp_threads;ET\na;1;1,234\n", "decimal comma or a thousands separator"),
        ("impl;omp_threads;ET\na;1;0,5\na;2;0.25\n", "line 3: ET = '0.25' .* decimal comma"),
    ],
)
def test_the_message_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text)


def test_files_that_are_missing_huge_or_not_text_are_rejected(tmp_path):
    path = tmp_path / "table.csv"
    with pytest.raises(InputError, match="No such file"):
        read_results(path)
    path.write_text(LAB_TABLE.read_text(), encoding="utf-16")
    with pytest.raises(InputError, match="save it as CSV UTF-8"):
        read_results(path)
    with path.open("wb") as file:
        file.truncate(limits.RESULTS_BYTES + 1)
    with pytest.raises(InputError, match="exceeds the limit"):
        read_results(path)
