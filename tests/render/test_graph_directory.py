import pytest

from layerprof.cli import main
from layerprof.render.graphs import Graph
from layerprof.render.graphs.directory import replace_graphs

from ..synthetic_results import make_point, write_run


def make_graph(name, content=b"new"):
    return Graph(name, name, content, content)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


def test_previous_graphs_are_removed_and_user_files_are_preserved(tmp_path):
    replace_graphs(tmp_path, [make_graph("stale", b"old"), make_graph("time", b"old")])
    (tmp_path / "copy.png").write_bytes(b"old")
    (tmp_path / "stale.svg").write_bytes(b"edited")
    (tmp_path / "time.svg").write_bytes(b"edited too")
    replace_graphs(tmp_path, [make_graph("time")])
    assert read_files(tmp_path) == {
        "copy.png": b"old",
        "stale.svg": b"edited",
        "time.kept1.svg": b"edited too",
        "time.png": b"new",
        "time.svg": b"new",
    }


def test_a_run_without_graphs_removes_the_previous_ones(tmp_path):
    replace_graphs(tmp_path, [make_graph("time")])
    replace_graphs(tmp_path, [])
    assert read_files(tmp_path) == {}


def test_a_symlink_target_is_not_overwritten(tmp_path):
    (tmp_path / "thesis.tex").write_bytes(b"user text")
    (tmp_path / "time.png").symlink_to("thesis.tex")
    replace_graphs(tmp_path, [make_graph("time")])
    assert read_files(tmp_path)["thesis.tex"] == b"user text"


def test_the_plot_command_writes_to_the_plots_directory(tmp_path, capsys):
    write_run(tmp_path / "results" / "é run", [make_point("a", 1, 1.0)])
    with pytest.raises(SystemExit) as exit_info:
        main(["plot", str(tmp_path), "--out", str(tmp_path / "out")])
    assert exit_info.value.code == 0
    assert set(read_files(tmp_path / "out" / "plots" / "é run")) == {"time.png", "time.svg"}
    assert "é run" in capsys.readouterr().out
