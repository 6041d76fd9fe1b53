from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerprof.store.redaction import Redactor, find_secrets


@pytest.mark.parametrize(
    "template",
    [
        ["--api-key={}"],
        ["--hfToken", "{}"],
        ["-password", "{}"],
        ["env", "AWS_SECRET_ACCESS_KEY={}"],
        ["sh", "-c", "./train --client-secret '{}' > log"],
        ["https://user:{}@host/path"],
        ["https://host/path?access_token={}&n=1"],
        ["-H", "Authorization: Bearer {}"],
        ['{{"api_key": "{}"}}'],
    ],
)
@given(secret=st.from_regex(r"X[A-Z0-9_+=.]{5,20}", fullmatch=True))
def test_a_secret_is_masked_in_the_command_and_in_its_output(template, secret):
    arguments = ["./program", *(argument.format(secret) for argument in template)]
    redactor = Redactor(Path.cwd(), find_secrets(arguments))
    redacted = redactor.redact({"commands": {"status": arguments}, "note": f"bad login {secret}"})
    assert secret not in str(redacted)
    assert redactor.redact(redacted) == redacted


@pytest.mark.parametrize(
    "text", ["--max-tokens 128", "--key-size=16", "s/a/b/", "/usr/bin/xz", "3 GB/s", "../a/b.c"]
)
def test_other_text_is_unchanged(text):
    assert Redactor(Path.cwd()).redact(text) == text


def test_paths_are_relative_or_start_with_a_tilde(tmp_path, monkeypatch):
    home, directory = tmp_path / "my home", tmp_path / "my home" / "project"
    monkeypatch.setenv("HOME", str(home))
    redactor = Redactor(directory)
    paths = {"a.c": directory / "a.c", "~/b.c": home / "b.c", "../../c.c": tmp_path / "c.c"}
    for stored_path, path in paths.items():
        assert redactor.redact(f"-I{path} at {path}:3") == f"-I{stored_path} at {stored_path}:3"
        assert redactor.resolve_path(stored_path) == path
