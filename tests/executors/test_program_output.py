"""Numbers in a program's output."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerprof.executors.program_output import find_number

PATTERN = r"rate: (\S+)"


@given(st.floats(-1e30, 1e30), st.sampled_from(["{:e}", "{:f}", "{:,.2f}", "{:+g}"]))
def test_the_last_match_is_read_in_any_format(number, template):
    text = template.format(number)
    output = f"rate: 1\nrate: {text} per second\n"
    assert find_number(PATTERN, ["", output]) == float(text.replace(",", ""))


@pytest.mark.parametrize("text", ["1,5", "nan", "inf", "12ms", "1e999"])
def test_other_text_is_not_a_number(text):
    with pytest.raises(ValueError, match="not a number"):
        find_number(PATTERN, [f"rate: {text}"])
