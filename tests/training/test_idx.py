import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from layerprof.base.errors import InputError
from layerprof.training.idx import read_idx

quick = settings(max_examples=60)
SIX_BYTES = bytes.fromhex("00000802 00000002 00000003") + bytes(range(6))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("idx") / "sample.idx"

    def read_bytes(content):
        path.write_bytes(content)
        return read_idx(path, 2**30)

    return read_bytes


def test_numbers_are_big_endian(read):
    assert read(bytes.fromhex("00000b01 00000002 0102 fffe")).tolist() == [258, -2]


@quick
@given(
    arrays.arrays(st.sampled_from(["u1", "i1", "i2", "i4", "f4", "f8"]), arrays.array_shapes()),
    st.sampled_from([bytes, gzip.compress]),
)
def test_what_is_written_is_read(read, idx_bytes, array, pack):
    np.testing.assert_array_equal(read(pack(idx_bytes(array))), array)


@pytest.mark.parametrize("content", [SIX_BYTES, gzip.compress(SIX_BYTES)], ids=["plain", "gzip"])
def test_a_file_truncated_anywhere_is_reported(read, content):
    for length in range(1, len(content)):
        with pytest.raises(InputError, match=r"sample\.idx is truncated"):
            read(content[:length])


@quick
@given(st.data())
def test_a_changed_byte_of_gzip_never_gives_other_values(read, data):
    content = bytearray(gzip.compress(SIX_BYTES, mtime=0))
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        assert read(content).tolist() == [[0, 1, 2], [3, 4, 5]]
    except InputError as error:
        assert "sample.idx" in str(error)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<html>Not found", "not an IDX file"),
        (bytes.fromhex("000008ff"), "not an IDX file"),
        (bytes.fromhex("00000e04" + "ff" * 16), "corrupt or too large"),
        (bytes.fromhex("00000801 3fffffff 00"), "is truncated"),
        (bytes.fromhex("00000802 00000000 ffffffff"), "contains no data"),
        (SIX_BYTES + b"\0", "has trailing data"),
    ],
)
def test_bad_headers(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
