"""Building a kernel: the cache, precompiled headers, flags and error messages."""

import logging
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerprof import InputError
from layerprof.api import starter
from layerprof.toolchain import cache, gcc
from layerprof.toolchain.flags import ALLOWED_OPTION, Flags, parse_flags
from layerprof.toolchain.precompiled import read_leading_includes
from layerprof.toolchain.unit import CompileError, TranslationUnit

from .kernel_sources import find_line_number, write_kernel


@pytest.fixture
def trivial_source():
    """A source file that compiles quickly, and registers no variant."""
    Path("value.hpp").write_text("#define VALUE 1\n")
    Path("value.cpp").write_text('#include "value.hpp"\nint value() { return VALUE; }\n')
    return Path("value.cpp")


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return cache.get_directory()


@pytest.mark.slow
def test_the_same_content_is_not_compiled_again(trivial_source, caplog, build_library):
    first_library = build_library(trivial_source)
    trivial_source.write_text(trivial_source.read_text())
    with caplog.at_level(logging.DEBUG, gcc.logger.name):
        assert build_library(trivial_source) == first_library
    commands = [shlex.split(message) for message in caplog.messages]
    assert any("-M" in command for command in commands)
    assert not any({"-c", "-S"} & set(command) for command in commands)


@pytest.mark.slow
def test_content_headers_flags_and_compiler_each_make_a_new_build(
    trivial_source, monkeypatch, build_library
):
    libraries = [build_library(trivial_source), build_library(trivial_source, flags="-O1")]
    for file in (trivial_source, Path("value.hpp")):
        before = file.stat()
        file.write_text(file.read_text().replace("1", "2").replace("int value", "int other"))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        libraries.append(build_library(trivial_source))
    monkeypatch.setenv("CXX", "g++ -fno-inline")
    libraries.append(build_library(trivial_source))
    assert len(set(libraries)) == 5


def test_the_cache_evicts_the_least_recently_used_entries(empty_cache, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 250)
    for age, name in enumerate(("new", "middle", "old")):
        os.utime(cache.write_entry(empty_cache / name, "x" * 100), (1e9 - age, 1e9 - age))
    cache.evict_entries()
    assert {path.name for path in empty_cache.iterdir()} == {"new", "middle"}


@pytest.mark.slow
def test_a_precompiled_header_changes_no_code(empty_cache, build_library):
    def disassemble_kernel():
        text = gcc.run_binutils("objdump", "--disassemble", build_library("k.cpp"))
        return text.partition("Disassembly")[2]

    Path("k.cpp").write_text("#include <cstdlib>\nint f(int n) { return std::abs(n); }\n")
    first = disassemble_kernel()
    assert not list(empty_cache.glob("*.gch"))
    Path("k.cpp").write_text(Path("k.cpp").read_text() + "// edited\n")
    assert disassemble_kernel() == first
    assert len(list(empty_cache.glob("*.gch"))) == 1


@pytest.mark.slow
def test_an_edit_to_a_precompiled_header_is_seen(empty_cache, monkeypatch):
    monkeypatch.setattr(cache, "STABLE_TIMESTAMP_SECONDS", -1)  # memoize every file's hash
    source = Path("k.cpp").resolve()
    for edit, value in enumerate((111, 111, 111, 222, 222)):
        Path("value").write_text(f"#ifndef VALUE\n#define VALUE {value}\n#endif\n")
        source.write_text(f"#include <value>\nint f() {{ return VALUE; }}  // {edit}\n")
        flags = Flags((f"-I{source.parent}",))
        unit = TranslationUnit(source, flags, source.parent, precompile=True)
        code = unit.compile_to_assembly().read_text()
        assert re.search(rf"[$ ]{value}\b", code)
    assert len(list(empty_cache.glob("*.gch"))) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("// a\n/* b\n */\n#include <cmath>  // c\nint x;\n#include <map>", "#include <cmath>\n"),
        ("#define NDEBUG\n#include <cassert>", ""),
        ("/*\n#include <map>\n*/", ""),
        ("// goes on \\\n#include <map>", ""),
        ("#include <mine.h>\n#include <map>", ""),
        ('#include "local.hpp"\n#include <map>', "#include <omp.h>\n"),
    ],
)
def test_only_the_leading_includes_of_a_file_are_precompiled(text, expected):
    Path("local.hpp").write_text("#pragma once\n#include <omp.h>\n#define A\n")
    Path("k.cpp").write_text(text)
    assert read_leading_includes(Path("k.cpp")) == expected


@pytest.mark.slow
def test_a_compile_error_shows_the_diagnostics_at_the_users_line(cli):
    path = write_kernel("k.cpp", epilogue="  layer.wieghts.clear();")
    Path("k.toml").write_text('kernels = ["k.cpp"]\nlayer = 14\ncounters = "time"\nraces = false')
    process = cli("run", "k.toml")
    assert process.returncode == 2
    assert f"{path}:{find_line_number(path, 'wieghts')}:9: error:" in process.stderr
    assert "Traceback" not in process.stderr
    assert not Path("results").exists()


@pytest.mark.slow
def test_the_summary_of_a_compile_error_does_not_depend_on_the_flags(build_library):
    Path("k.cpp").write_text("int x = ;\n")
    summaries = set()
    for flags in ("-O1", "-O2"):
        with pytest.raises(CompileError, match=f"with flags = '{flags}'") as caught:
            build_library("k.cpp", flags=flags)
        summaries.add(caught.value.summary)
    (summary,) = summaries
    assert re.fullmatch("k.cpp does not compile: error: .*", summary)


@pytest.mark.slow
def test_a_missing_header_is_named_at_its_line(build_library):
    Path("k.cpp").write_text('\n#include "absent.hpp"\n')
    with pytest.raises(InputError, match=r"k.cpp:2:10: fatal error: absent.hpp") as caught:
        build_library("k.cpp")
    assert "COLLECT_GCC" not in str(caught.value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"int x;", "calls neither add_variant nor add_workload"),
        ("int x;".encode("utf-16"), "not UTF-8"),
        (b"int f(); int x = f();", "cannot be loaded.*undefined symbol"),
        (b"int x = (__builtin_abort(), 1);", "cannot be loaded.*SIGABRT"),
    ],
)
def test_a_file_that_is_not_a_kernel_is_rejected(content, message, plan):
    Path("k.cpp").write_bytes(content)
    with pytest.raises(InputError, match=message):
        plan(kernels="k.cpp")


@pytest.mark.slow
def test_a_duplicate_variant_name_is_rejected(plan):
    path = write_kernel("k.cpp")
    path.write_text(path.read_text().replace('"mine"', '"baseline"'))
    with pytest.raises(InputError, match=r"'baseline', as calc_grads_baseline.cpp does"):
        plan(kernels=path, counters="time", races=False)


@pytest.mark.slow
def test_a_read_only_home_directory_only_disables_the_persistent_cache(points, monkeypatch):
    Path("file").touch()  # not even root can create a directory under a file
    monkeypatch.setenv("HOME", str(Path("file").absolute()))
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert points(kernels=write_kernel("k.cpp"), impl="mine")[0]["status"] == "ok"


@pytest.mark.slow
def test_without_a_compiler_only_kernels_and_flags_are_rejected(points, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    true_program = shutil.which("true")
    monkeypatch.setenv("PATH", str(Path.cwd()))
    assert points()[0]["status"] == "ok"
    for keys in ({"kernels": write_kernel("k.cpp")}, {"flags": "-O2"}):
        with pytest.raises(InputError, match=r"need a compiler, and g\+\+ was not found. Install"):
            points(**keys)
    monkeypatch.setenv("CXX", true_program)
    with pytest.raises(InputError, match="is not GCC"):
        points(flags="-O2")


@pytest.mark.slow
def test_special_characters_in_paths_and_names_are_not_interpreted(points, monkeypatch, tmp_path):
    name = "-é \"q\" $(touch ran); 'x', %s=1"
    directory = tmp_path / "mes données, $HOME `touch ran`"
    directory.mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.setenv("XDG_CACHE_HOME", str(directory))
    starter.write_new_files(starter.generate_variant_files("fc", "calc_grads", name), directory)
    source = Path(f"{name}.cpp")
    # Add a byte order mark and CRLF line endings, as editors on Windows do.
    source.write_text(source.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    (row,) = points(kernels=source, impl=name, races=True)
    assert (row["impl"], row["status"], row["race_check"]) == (name, "ok", "passed")
    assert not list(tmp_path.rglob("ran"))


@pytest.mark.slow
def test_shell_syntax_in_flags_is_not_interpreted(build_library):
    text = "$(touch ran); `touch ran` > ran"
    Path("k.cpp").write_text("const char* text() { return TEXT; }\n")
    assert text.encode() in build_library("k.cpp", flags=f"""-D 'TEXT="{text}"'""").read_bytes()
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-O2; touch ran", "touch is not an option"),
        ("-o out", "-o is not an option"),
        ("@options", "is not an option"),
        ("-B.", "is not an option"),
        ("-fplugin=x.so", "would run another program"),
        ("-Wl,-Map=out", "would run another program"),
        ("-fdump-tree-all", "would read or write files"),
        ("-fsanitize=address", "cannot load or trace"),
        ("-DA='", "quote is not closed"),
        ("-O2 -I", "-I needs a value"),
    ],
)
def test_flags_that_do_more_than_control_code_generation_are_rejected(flags, message, plan):
    with pytest.raises(InputError, match=message):
        plan(flags=flags)


@given(
    st.lists(
        st.sampled_from(["-D", "-O", "-f", "-I", "-", ""]).flatmap(
            lambda start: st.text(max_size=6).map(start.__add__)
        ),
        max_size=4,
    )
)
def test_any_flags_are_rejected_or_are_options(tokens):
    try:
        flags = parse_flags(shlex.join(tokens), Path("/"))
    except InputError:
        return
    assert all(ALLOWED_OPTION.fullmatch(option) for option in flags.compile_options)
