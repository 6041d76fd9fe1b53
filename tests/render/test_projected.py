from layerprof.render.report import details, metadata
from layerprof.render.terminal import summarize_run
from layerprof.store.reader import read_results

from ..synthetic_results import make_projected_sweep, write_run


def test_the_tables_give_the_range_beside_the_measured_time(tmp_path):
    data = read_results(write_run(tmp_path, make_projected_sweep(a=0.1)))
    terminal, page = summarize_run(data).table, details.build_result_tables(data)[0]
    index = [heading.name for heading in page.headings].index("~projected")
    assert list(terminal["~projected"]) == [row[index].text for row in page.rows]
    assert list(terminal["~projected"].iloc[:2]) == ["", ""]
    assert terminal["~projected"].iloc[2] == "242 ms to 360 ms"
    assert terminal["ET"].iloc[2] == "50 s"
    assert metadata.describe_method(data)["~projected"].startswith("projected, not measured")


def test_the_tables_give_the_reason_for_a_missing_projection(tmp_path):
    data = read_results(
        write_run(tmp_path, make_projected_sweep(a=None), config={"counters": "time"})
    )
    for text in (str(summarize_run(data)), details.build_result_tables(data)[0].caption):
        assert 'Not projected: a, because counters = "time"' in text
        assert "~projected" not in text
    assert "~projected" not in metadata.describe_method(data)
