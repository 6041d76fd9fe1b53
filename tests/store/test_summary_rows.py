"""A spreadsheet's totals are not read as a variant."""

import pytest

from layerprof.base.errors import InputError
from layerprof.store.reader import read_results

ROWS = ["naive,1,0.4", "naive,2,0.3", "tiled,1,0.2", "tiled,2,0.1"]


def read_rows(directory, index, row):
    path = directory / "table.csv"
    path.write_text("\n".join(["impl,omp_threads,ET", *ROWS[:index], row, *ROWS[index:], ""]))
    return read_results(path).df


@pytest.mark.parametrize(
    ("index", "row"),
    [
        (4, "Total,6,1.0"),
        (4, "Grand total:,2,7"),
        (4, "Average,2,0.25"),
        (4, "MAX,2,0.4"),
        (4, "Yhteensä,6,1.001"),
        (0, "all,6,1"),
        (2, "both,3,0.7"),
    ],
)
def test_a_summary_row_is_rejected_with_its_line(tmp_path, index, row):
    with pytest.raises(InputError, match=f"line {index + 2}: the row looks like a total"):
        read_rows(tmp_path, index, row)


@pytest.mark.parametrize("row", ["sum,1,0.05", "total_order,1,1.0", "other,2,0.25", "naive,6,1.0"])
def test_a_variant_with_a_similar_name_or_time_is_read(tmp_path, row):
    assert len(read_rows(tmp_path, 4, row)) == 5
