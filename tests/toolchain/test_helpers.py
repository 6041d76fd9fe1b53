"""C files, helper sources, objects and archives in `kernels`."""

import subprocess
from pathlib import Path

import pytest

from layerprof import InputError
from layerprof.store.notes import Reason
from layerprof.sweep.metadata import compute_fingerprint, describe_run
from layerprof.toolchain import gcc

from ..point_tables import find_note
from .kernel_sources import find_line_number, write_kernel

pytestmark = pytest.mark.slow
HELPERS_DIRECTORY = Path(__file__).parent / "helpers"
WORKLOAD_CONFIG = {"model": None, "impl": None, "threads": 2, "counters": "simulated"}
ELEMENT_COUNT = 20_000  # as in scale.cpp


def compile_c(source, *options):
    object_file = Path(Path(source).name).with_suffix(".o").absolute()
    subprocess.run(
        [*gcc.find_compiler(), "-O1", *options, "-c", "-xc", source, "-o", object_file], check=True
    )
    return object_file


@pytest.mark.usefixtures("with_translator")
def test_helper_sources_are_traced_and_counted(measure, plan):
    files = [HELPERS_DIRECTORY / name for name in ("loops.c", "scale.cpp", "more.cpp")]
    from_c, from_cpp, racy, uninstrumented = measure(kernels=files, **WORKLOAD_CONFIG)
    for tables, file in ((from_c, "loops.c"), (from_cpp, "more.cpp")):
        (row,) = tables["results"]
        assert (row["status"], row["race_check"]) == ("ok", "passed")
        assert row["Tmisses"] >= ELEMENT_COUNT * 8 / 64
        helper_lines = [
            line for line in tables["lines"] if line["file"] == str(HELPERS_DIRECTORY / file)
        ]
        assert sum(line.get("simulated_misses", 0) for line in helper_lines) > 0.9 * row["Tmisses"]
        helper_instructions = sum(line.get("translated_IC", 0) for line in helper_lines)
        assert helper_instructions > 0.9 * row["TIC"] > ELEMENT_COUNT
    assert f"loops.c:{find_line_number(files[0], 'last = ')}" in racy["results"][0]["note"]
    assert racy["results"][0]["status"] == "wrong"
    reason, text = find_note(uninstrumented, "race_check")
    assert (reason, "qsort" in text) == (Reason.UNSEEN_ACCESSES, True)
    metadata = describe_run(plan(kernels=files, **WORKLOAD_CONFIG))
    assert set(metadata["sources"]) == set(map(str, files))


@pytest.mark.usefixtures("with_translator")
@pytest.mark.parametrize("name", ["loops.o", "libloops.a"])
def test_prebuilt_code_is_counted_and_is_not_traced(name, measure):
    object_file = compile_c(HELPERS_DIRECTORY / "loops.c", "-fPIC", "-fopenmp", "-O2")
    subprocess.run(["ar", "rc", "libloops.a", object_file], check=True)
    files = [name, HELPERS_DIRECTORY / "scale.cpp", HELPERS_DIRECTORY / "more.cpp"]
    all_tables = measure(kernels=files, **WORKLOAD_CONFIG | {"impl": ["c", "cpp"]})
    prebuilt, compiled = (tables["results"][0] for tables in all_tables)
    assert (prebuilt["status"], prebuilt["race_check"]) == ("ok", "did not apply")
    assert prebuilt["TIC"] > ELEMENT_COUNT and prebuilt["Tmisses"] >= ELEMENT_COUNT * 8 / 64
    assert "scale_in_c in a static library or an object" in prebuilt["note"]
    assert compiled["race_check"] == "passed"


def test_each_kernel_links_the_helpers_and_the_fingerprint_follows_them(plan, points):
    Path("one.c").write_text("int one(void) { return 1; }\n")
    Path("two.c").write_text("int two(void) { return 2; }\n")
    compile_c("two.c", "-fPIC")
    declarations = 'extern "C" int one(), two();'
    epilogue = "if (one() + two() != 3) __builtin_abort();"
    first, second = (
        write_kernel(name, epilogue, declarations=declarations) for name in ("a.cpp", "b.cpp")
    )
    second.write_text(second.read_text().replace('"mine"', '"other"'))
    keys = {"kernels": [first, "one.c", "two.o", second], "impl": ["mine", "other"]}
    assert [row["status"] for row in points(**keys)] == ["ok", "ok"]

    keys = {"kernels": keys["kernels"][:3], "impl": "mine", "counters": "time", "races": False}
    fingerprints = [compute_fingerprint(plan(**keys)), compute_fingerprint(plan(**keys))]
    Path("one.c").write_text("int one(void) { return 4; }\n")
    fingerprints.append(compute_fingerprint(plan(**keys)))
    Path("two.c").write_text("int two(void) { return 5; }\n")
    compile_c("two.c", "-fPIC")
    fingerprints.append(compute_fingerprint(plan(**keys)))
    assert fingerprints[0] == fingerprints[1]
    assert len(set(fingerprints)) == 3


def test_each_language_gets_its_own_flags(capfd, build_library):
    Path("k.cpp").write_text("static_assert(__cplusplus == 201703L && N == 3);\n")
    Path("h.c").write_text('_Static_assert(__STDC_VERSION__ == 201112L && N == 3, "");\n')
    flags = "-std=c++17 -std=c11 -DN=3 -Werror -Wstrict-prototypes -fno-threadsafe-statics"
    assert build_library("k.cpp", "h.c", flags=flags).exists()
    assert capfd.readouterr().err == ""


def test_an_undefined_symbol_is_named_with_its_remedy(plan):
    Path("k.cpp").write_text("int one(int); int x = one(1);\n")
    Path("one.c").write_text("int one(int n) { return n; }\n")
    with pytest.raises(InputError, match=r'undefined symbol one\(int\)\. List .* extern "C"'):
        plan(kernels=["k.cpp", "one.c"], counters="time", races=False)


def test_link_errors_name_the_users_files(build_library):
    Path("k.cpp").write_text('extern "C" int get() { return 1; }\n')
    Path("twice.c").write_text("int get(void) { return 2; }\n")
    with pytest.raises(InputError, match=r"(?s)k.cpp does not link.*twice.c.*multiple definition"):
        build_library("k.cpp", "twice.c")
    Path("fixed.c").write_text("extern int x; int* where(void) { return &x; }\n")
    with pytest.raises(InputError, match=r"fixed.o is not position-independent.*-fPIC"):
        build_library("k.cpp", compile_c("fixed.c", "-fno-pic"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.c": b"int a;"}, r"lists only helpers \(a.c\)"),
        ({"a.cpp": b"int a;", "b.cpp": b"int b;"}, r"lists only helpers \(a.cpp, b.cpp\)"),
        ({"k.cpp": b"", "a.o": b"INPUT(b.o)"}, "a.o is not an ELF object"),
        ({"k.cpp": b"", "a.a": b"!<thin>\n"}, "a.a is a thin archive"),
        ({"k.cpp": b"", "a.a": None}, "a.a is not a file"),
        ({"k.cpp": b"", "a.c": b"int a = ;"}, "a.c does not compile"),
    ],
)
def test_invalid_sets_of_files_are_rejected(files, message, plan):
    for name, content in files.items():
        if content is not None:
            Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        plan(kernels=list(files))
