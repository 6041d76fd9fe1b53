"""The options and exit statuses that all commands share."""

import logging
import re

import pytest

from layerprof.base.log import log_duration
from layerprof.cli import main


@pytest.mark.parametrize(
    ("arguments", "line_count"),
    [
        (["doctor"], 0),
        (["-v", "doctor"], 1),
        (["doctor", "--verbose"], 1),
        (["-v", "doctor", "-v"], 1),
    ],
)
def test_verbose_works_before_and_after_the_command(arguments, line_count, monkeypatch, capsys):
    logger = logging.getLogger("layerprof.test")

    def diagnose_machine():
        with log_duration(logger, "stage %s", "probe"):
            return "report"

    monkeypatch.setattr("layerprof.api.doctor.diagnose_machine", diagnose_machine)
    with pytest.raises(SystemExit) as exit_info:
        main(arguments)
    output = capsys.readouterr()
    assert (exit_info.value.code, output.out) == (0, "report\n")
    assert len(re.findall(r"layerprof.test: stage probe took \d", output.err)) == line_count
    assert not logger.isEnabledFor(logging.DEBUG)


@pytest.mark.slow
def test_bad_input_exits_with_2_and_writes_nothing(cli, tmp_path):
    (tmp_path / "bad.toml").write_text("impl = 'fast'")
    process = cli("run", "bad.toml")
    assert (process.returncode, "Traceback" in process.stderr) == (2, False)
    assert "impl = 'fast'" in process.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bad.toml"]
