import tomllib

from hypothesis import given, settings
from hypothesis import strategies as st

from layerprof.config.writing import format_toml, write_new_config

scalars = (
    st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
values = st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=4)


@settings(max_examples=40)
@given(st.dictionaries(st.text(), values, max_size=3))
def test_a_written_table_reads_back(table):
    assert tomllib.loads(format_toml(table)) == table


def test_the_same_config_is_not_written_twice(tmp_path):
    names = [write_new_config(text, tmp_path, "a").name for text in ("x = 1", "x = 2", "x = 2")]
    assert names == ["a.toml", "a-2.toml", "a-2.toml"]
