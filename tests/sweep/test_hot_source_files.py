import datetime
import os
from types import SimpleNamespace

from layerprof.store.reader import read_results
from layerprof.store.redaction import Redactor
from layerprof.sweep.hot_source_files import read_hot_source_files

from ..synthetic_results import make_point, write_run


def test_only_hot_source_files_that_are_older_than_their_program_are_read(tmp_path):
    times = {"hot.c": 0.4, "edited.c": 0.3, "secret.pem": 0.2, "deleted.c": 0.1, "cold.c": 0.001}
    modification_times = {"program": 200, "edited.c": 300}
    for name in {*times, "program"} - {"deleted.c"}:
        (tmp_path / name).write_text(name)
        os.utime(tmp_path / name, (0, modification_times.get(name, 100)))
    (tmp_path / "program").chmod(0o700)
    directory = write_run(
        tmp_path / "run",
        [make_point("a", 1, 1.0)],
        tables={
            "lines": [{"point": 0, "file": name, "line": 1, "time": times[name]} for name in times]
        },
        started=datetime.datetime.now().astimezone().isoformat(),
        sources={},
    )
    plan = SimpleNamespace(program_files=[tmp_path / "program"])
    sources = read_hot_source_files(plan, read_results(directory), Redactor(tmp_path))
    assert sources == {"hot.c": "hot.c"}
