import subprocess

import pytest

from layerprof.toolchain.symbols import symbolize_addresses


def build_and_locate(directory, source, *options):
    """Compile `source`, and return the location of its one global function."""
    (directory / "code.c").write_text(source)
    module = directory / "code.so"
    command = ["gcc", "-shared", "-fPIC", "-g", *options, "code.c", "-o", module]
    subprocess.run(command, cwd=directory, check=True)
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", module], text=True)
    (address,) = (int(line.split()[0], 16) for line in symbols.splitlines() if " T " in line)
    return symbolize_addresses(str(module), (address,))[address]


@pytest.mark.slow
@pytest.mark.parametrize("option", ["-gdwarf-4", "-gdwarf-5", "-ffile-prefix-map={}=."])
def test_a_function_in_a_header_has_the_headers_line(tmp_path, option):
    (tmp_path / "code.h").write_text("\n\nvoid compute(void) {}\n")
    location = build_and_locate(tmp_path, '#include "code.h"\n', option.format(tmp_path))
    assert location == (str(tmp_path / "code.h"), 3, "compute")


@pytest.mark.slow
def test_a_rebuilt_file_has_its_new_functions(tmp_path):
    for name in ("first", "other"):
        assert build_and_locate(tmp_path, f"void {name}(void) {{}}\n").function == name
