import errno
import fcntl
import threading

import pytest

from layerprof.base.locks import lock_directory
from layerprof.render.graphs import replace_graphs


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOLCK])
def test_runs_are_serialized_on_a_file_system_without_flock(tmp_path, monkeypatch, error_number):
    def fail_flock(*_):
        raise OSError(error_number, "no locks")

    entered = threading.Event()

    def acquire_lock():
        with lock_directory(tmp_path):
            entered.set()

    monkeypatch.setattr(fcntl, "flock", fail_flock)
    with lock_directory(tmp_path):
        replace_graphs(tmp_path, [])
        threading.Thread(target=acquire_lock).start()
        assert not entered.wait(0.2)
    assert entered.wait(30)


def test_another_host_is_excluded_on_a_file_system_without_flock(tmp_path, monkeypatch):
    def fail_flock(*_):
        raise OSError(errno.ENOSYS, "no locks")

    entered = threading.Event()

    def acquire_lock():
        with lock_directory(tmp_path):
            entered.set()

    monkeypatch.setattr(fcntl, "flock", fail_flock)
    (tmp_path / ".lock-owner").symlink_to("other-host")
    threading.Thread(target=acquire_lock).start()
    assert not entered.wait(0.2)
    (tmp_path / ".lock-owner").unlink()
    assert entered.wait(30)
