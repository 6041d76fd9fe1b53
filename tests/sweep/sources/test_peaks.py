"""The conditions under which the machine's peak rates are measured."""

import pytest

from layerprof.executors import base


@pytest.mark.slow
def test_a_peak_is_measured_with_the_binding_of_its_point(points, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # which has no stored peaks
    bindings = set()

    class RecordingWorker(base.Worker):
        def __init__(self, *arguments, environment, **options):
            super().__init__(*arguments, environment=environment, **options)
            self.binding = environment.get("OMP_PROC_BIND")

        def send_request(self, operation, *arguments):
            if operation == "peak":
                bindings.add(self.binding)
            return super().send_request(operation, *arguments)

    monkeypatch.setattr(base, "Worker", RecordingWorker)
    points(bind=["spread", "none"])
    assert bindings == {"spread", None}
