"""How a config's commands are parsed and validated."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

import layerprof
from layerprof import InputError
from layerprof.config.commands import expand_placeholders
from layerprof.config.sweep import load_sweep


@given(st.lists(st.text(st.characters(exclude_characters="\0{"), min_size=1), min_size=1))
def test_quoted_arguments_are_preserved(arguments):
    config, _ = load_sweep({"commands": {"program": shlex.join(arguments)}})
    assert expand_placeholders(config.commands["program"], {"threads": 1}) == arguments


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"commands": {"a": "true | cat"}}, "no shell runs it"),
        ({"commands": {"a": "true 'x"}}, "quote is not closed"),
        ({"commands": {"a": "./absent"}}, "is missing"),
        ({"commands": {"a": shlex.quote(__file__)}}, "is not executable"),
        ({"commands": {"a": "true {size}"}, "params": {"n": 1}}, "{size}, which is no parameter"),
        ({"commands": {"a": "true"}, "params": {"n": 1}}, "params.n is read by none"),
        ({"commands": {"a": "true"}, "flags": "-O2"}, "flags does not apply"),
        ({"ranks": 2}, "need \\[commands]"),
    ],
)
def test_a_bad_command_is_rejected_with_its_cause(keys, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        layerprof.run(keys, out=tmp_path)
