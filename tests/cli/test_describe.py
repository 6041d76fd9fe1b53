import pytest


@pytest.mark.slow
def test_describe_lists_shapes_and_variants(cli):
    lines = cli("describe", "mininet").stdout.splitlines()
    assert any(line.startswith("14 ") and "4096" in line and "128 MiB" in line for line in lines)
    assert any(line.startswith("13 ") and "4×4×256" in line for line in lines)
    assert any("calc_grads" in line and "baseline, nn, b, n, i, tuned" in line for line in lines)
