import pytest

from layerprof.store import columns, writer
from layerprof.store.notes import Note, Reason
from layerprof.store.point_record import PointRecord
from layerprof.store.reader import read_results
from layerprof.store.redaction import Redactor
from layerprof.store.rows import ResultRow, ThreadRow

RUN = {
    "format": columns.FORMAT,
    "fingerprint": "abc",
    "finished": False,
    "params": [],
    "config": {"events": [], "metrics": {}},
}
PENDING = Reason.NOT_COUNTED_YET.make_note()


def open_writer(directory):
    return writer.RunWriter(directory, RUN, Redactor(directory))


def make_record(point, *notes, instruction_count=None):
    result = ResultRow(point=point, impl=f"v{point}", ET=1.0, IC=instruction_count, node="host")
    return PointRecord(result, list(notes), [ThreadRow(IC=instruction_count)])


def test_resuming_reads_the_reason_of_a_note_and_not_its_text(tmp_path):
    run_writer = open_writer(tmp_path)
    run_writer.append(make_record(0, Note(Reason.NOT_COUNTED_YET, "reworded")))
    run_writer.append(make_record(1, Note(Reason.PASS_FAILED, PENDING.text)))
    run_writer.append(
        make_record(2, Note(Reason.PASS_FAILED, "-a\n"), Note(Reason.NO_COUNTER, "=b"))
    )
    run_writer.append(make_record(3))
    resumed = open_writer(tmp_path)
    assert (
        resumed.completed_points == run_writer.completed_points == dict.fromkeys(range(4), "host")
    )
    assert resumed.uncounted_points == run_writer.uncounted_points == {0}


@pytest.mark.parametrize("interrupted_table", writer.COUNT_TABLES)
def test_a_point_stays_uncounted_until_its_flush_completes(
    tmp_path, monkeypatch, interrupted_table
):
    run_writer, replace_file = open_writer(tmp_path), writer.replace_file
    run_writer.append(make_record(0, PENDING))

    def replace_or_interrupt(path, text):
        if path.stem == interrupted_table:
            raise KeyboardInterrupt
        replace_file(path, text)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writer, "replace_file", replace_or_interrupt)
        run_writer.append(make_record(0, instruction_count=7))
    resumed = open_writer(tmp_path)
    assert resumed.uncounted_points == {0}

    resumed.append(make_record(0, instruction_count=7))
    assert open_writer(tmp_path).uncounted_points == set()
    (record,) = read_results(tmp_path).get_records([0])
    assert (record.result.IC, [row.IC for row in record.threads], record.notes) == (7, [7], [])
