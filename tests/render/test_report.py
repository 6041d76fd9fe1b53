import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from layerprof.cli import main
from layerprof.render.explain import explain
from layerprof.render.graphs import draw_graphs
from layerprof.render.report import details, listing, write_report
from layerprof.store.reader import read_results
from layerprof.store.rows import LineRow

from ..synthetic_results import (
    PEAKS,
    make_counts,
    make_grid,
    make_point,
    make_thread_rows,
    write_run,
)
from .browser import Browser

LAB_TABLE = Path(__file__).parent.parent / "data" / "lab_table.txt"
HOSTILE = (
    '"></title></pre><img src=x onerror="window.ran=1"><script>window.ran=1</script>{{7*7}}&lt;'
)
SOURCE = f"#include <vector>\n\n// {HOSTILE}\f\n"
LINES = [
    {"point": 3, "file": HOSTILE, "line": 3, "time": 0.75, "block_IC": 2e6, "simulated_misses": 40},
    {"point": 3, "file": "libc.so.6", "library": "libc.so.6", "function": "rand", "time": 0.25},
]
ROWS = [
    make_point("slow", 1, 1.5, **make_counts(1), **PEAKS),
    make_point(HOSTILE, 2, None, status="wrong", note=HOSTILE),
    make_point("quick", 10, 2e-5, **make_counts(10), **PEAKS),
    make_point(HOSTILE, 1, 0.003, **make_counts(1), **PEAKS),
]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    directory = write_run(
        tmp_path_factory.mktemp("report") / "run",
        ROWS,
        tables={"threads": make_thread_rows(ROWS), "lines": LINES},
        name=HOSTILE.replace("/", ""),
        machine={"cpu": HOSTILE, "caches": {"l1": {"size": 32768, "ways": 8, "line": 64}}},
        variants=[{"name": HOSTILE, "file": HOSTILE}],
        sources={HOSTILE: SOURCE},
    )
    (directory / "trace.csv").write_text(
        "impl,omp_threads,thread,tensor,bytes_touched\na,4,0,w,32768\n"
    )
    (directory / "memory").mkdir()
    Image.new("RGB", (40, 30)).save(directory / "memory" / 'a "b".png')
    data = read_results(directory)
    write_report(data, draw_graphs(data), directory / "report.html")
    return directory / "report.html"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    instance = Browser(program, tmp_path_factory.mktemp("profile"))
    yield instance
    instance.close()


@pytest.fixture
def page(browser, report):
    browser.open(report)
    return browser


def read_column(page, name, clicks=0):
    """Click `clicks` times on the heading `name` in the table of times, and return its cells."""
    index = page.get_texts("#times th button").index(name) + 1
    for _ in range(clicks):
        page.evaluate(f"document.querySelector('#times th:nth-child({index}) button').click()")
    return page.get_texts(f"#times td:nth-child({index})")


def count_overflows(page, width):
    """Return the number of elements that overflow at `width`, with every section expanded."""
    page.evaluate("document.querySelectorAll('details').forEach(node => node.open = true)")
    page.resize(width, 720)
    boxes = "[document.documentElement, ...document.querySelectorAll('.wide, pre')]"
    return page.evaluate(f"{boxes}.filter(box => box.scrollWidth > box.clientWidth + 1).length")


def test_the_report_has_every_section(page):
    sections = ["Times", "Counts", "Threads", "Memory", "Source", "Machine"]
    assert page.get_texts("#details h3") == [*sections, "Method"]
    assert any(HOSTILE in text for text in page.get_texts("#findings li"))
    assert "32 KiB" in page.get_texts("#memory td")
    assert "L1 32 KiB, 8 ways, 64 B lines" in page.get_texts("#machine dd")
    assert {"missessimulated", "CPIestimated", "IC"} <= set(page.get_texts("#counts th"))


def test_each_finding_is_stated_once(page, report):
    headings = [finding.heading for finding in explain(read_results(report.parent)).findings]
    assert sorted(page.get_texts("article h4")) == sorted(headings)


def test_the_summary_and_the_main_graph_are_on_the_first_screen(page):
    page.resize(1280, 720)
    assert page.get_texts("#summary-table a") == [HOSTILE, "slow", "quick"]
    for selector in ("#summary-table", "#summary img"):
        box = page.evaluate(
            f"document.querySelector('{selector}').getBoundingClientRect().toJSON()"
        )
        assert 0 < box["top"] < box["bottom"] <= 720


def test_a_variant_expands_to_its_annotated_source(page):
    assert page.get_texts("#variant-1 thead td")[:3] == [
        "timesampled",
        "instructionsbasic blocks",
        "L1 missessimulated",
    ]
    hot_cells = page.get_texts("#variant-1 tr[style] td")
    assert hot_cells[:5] == ["75%", "2 M", "40", "3", SOURCE.split("\n")[2]]
    assert hot_cells[5:] == ["25%", "", "", "", "rand in libc.so.6"]
    is_open = "document.querySelector('#variant-2').open"
    assert not page.evaluate(is_open)
    page.evaluate("document.querySelectorAll('#summary-table a')[1].click()")
    assert page.evaluate(is_open)


def test_a_long_file_is_reduced_to_its_hot_lines():
    rows = [LineRow(file="a.c", line=100, time=1.0)]
    (excerpt,) = listing.build_annotated_listings(rows, {"a.c": "x\n" * 300})
    assert [line.number for line in excerpt.lines] == [None, *range(95, 106), None]


@pytest.mark.parametrize("width", [1280, 375])
def test_no_element_overflows(page, width):
    assert count_overflows(page, width) == 0


def test_a_sweep_of_many_cases_stays_short(browser, tmp_path):
    axes = make_grid(layer=range(40), impl=["baseline", "a", "b"], n=[1, 2])
    rows = [
        make_point(cell["impl"], cell["n"], 1.0 + cell["layer"], layer=cell["layer"])
        for cell in axes
    ]
    write_report(read_results(write_run(tmp_path, rows)), [], tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    assert browser.get_texts("#summary-table td:first-child") == [
        f"layer {k}" for k in range(39, 29, -1)
    ]
    assert len(re.findall(rb"/Type /Page\b", browser.print_pdf())) <= 3


def test_the_page_makes_no_requests_and_every_image_loads(page, report):
    urls = {event["request"]["url"] for event in page.get_events("Network.requestWillBeSent")}
    assert {url for url in urls if not url.startswith("data:")} == {report.as_uri()}
    assert page.get_events("Log.entryAdded") + page.get_events("Runtime.exceptionThrown") == []
    widths = page.evaluate("Array.from(document.images, image => image.naturalWidth)")
    assert len(widths) > 3
    assert all(widths)


def test_numbers_sort_by_value_with_empty_cells_last(page):
    assert read_column(page, "ET", clicks=1) == ["20 µs", "3 ms", "1.5 s", ""]
    assert read_column(page, "ET", clicks=1) == ["1.5 s", "3 ms", "20 µs", ""]
    assert read_column(page, "threads", clicks=1) == ["1", "1", "2", "10*"]
    assert read_column(page, "impl", clicks=2)[:2] == ["slow", "quick"]


def test_hostile_names_stay_text(page):
    assert page.evaluate("[window.ran, document.scripts.length]") == [None, 1]
    assert HOSTILE in read_column(page, "impl")
    assert page.get_texts("#times li") == [HOSTILE]
    assert HOSTILE in page.get_texts("#machine dd")
    assert page.get_texts("#source .code") == SOURCE.split("\n")[:-1]
    assert page.get_texts("title") == [f"{HOSTILE.replace('/', '')}: layerprof report"]


def test_no_element_overflows_in_print(page):
    assert len(re.findall(rb"/Type /Page\b", page.print_pdf())) <= 6
    page.send_command("Emulation.setEmulatedMedia", media="print")
    count = count_overflows(page, 695)  # A4 within the margins
    page.send_command("Emulation.setEmulatedMedia", media="")
    assert count == 0


def test_a_truncated_table_names_the_file_with_all_rows(report, monkeypatch):
    monkeypatch.setattr(details, "MAX_ROWS", 3)
    table = details.build_result_tables(read_results(report.parent))[0]
    assert len(table.rows) == 3
    assert "first 3 of 4 rows; results.csv has them all" in table.caption


def test_the_labs_totals_are_flagged(tmp_path):
    write_report(read_results(LAB_TABLE), [], tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert ">TIC</button><small>extrapolated</small>" in text


def test_the_command_reports_a_run_that_was_stopped_before_its_first_point(tmp_path):
    directory = write_run(tmp_path / "run", [], finished=False)
    with pytest.raises(SystemExit) as exit_info:
        main(["report", str(directory)])
    assert exit_info.value.code == 0
    assert '"warning">The run did not finish' in (directory / "report.html").read_text("utf-8")
