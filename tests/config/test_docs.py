"""The manual agrees with the code."""

import inspect
import operator
import re
import runpy
import tomllib
import typing
from pathlib import Path

import pytest

import layerprof
from layerprof.analysis.explain.causes import CauseKind
from layerprof.config.files import list_builtin_configs
from layerprof.config.sweep import Cluster, Sweep, load_sweep
from layerprof.plan.plan import make_plan
from layerprof.store import columns

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES += sorted((ROOT / "examples").rglob("*.md"))


def read_page(page):
    return (ROOT / "docs" / f"{page}.md").read_text()


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("config", [*Sweep.model_fields, *list_builtin_configs()]),
        ("clusters", Cluster.model_fields),
        ("explain", CauseKind),
        ("columns", [*columns.RESULTS, *(n for table in columns.DETAILS.values() for n in table)]),
    ],
)
def test_every_name_is_on_its_page(page, names):
    assert set(names) - set(re.findall(r"`\[?([\w-]+)\]?`", read_page(page))) == set()


@pytest.mark.parametrize("page", ["config", "clusters"])
def test_the_example_config_is_valid(page):
    table = tomllib.loads(re.findall(r"```toml\n(.*?)```", read_page(page), re.DOTALL)[0])
    assert make_plan(*load_sweep(table), local=False).points


@pytest.mark.parametrize("name", list_builtin_configs())
def test_every_point_of_a_builtin_config_has_code(name):
    points = make_plan(*load_sweep(name), local=False).points
    assert points
    assert all(point.variants for point in points)


def test_the_command_line_reference_is_current():
    expected = runpy.run_path(ROOT / "docs" / "generate_cli.py")["format_cli_reference"]()
    assert read_page("cli") == expected, "run `python docs/generate_cli.py`"


def format_signature(name, function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def test_the_api_reference_names_everything_public():
    names = set(re.findall(r"layerprof\.(\w+)", read_page("api")))
    assert names == set(layerprof.__all__) - {"load_ipython_extension"}


def test_the_api_reference_agrees_with_the_code():
    """Each section gives a function's signature, and a table of its result's members."""
    sections = re.findall(r"^##+ (\S+)\n(.*?)(?=^##)", read_page("api"), re.DOTALL | re.MULTILINE)
    checked_member_count = 0
    for heading, text in sections:
        if heading == "Explanation":
            result_class = inspect.signature(layerprof.Results.explain).return_annotation
        elif heading.startswith("layerprof."):
            result_class = operator.attrgetter(heading.removeprefix("layerprof."))(layerprof)
        else:
            continue
        if inspect.isfunction(function := result_class):
            assert f"`{format_signature(function.__name__, function)}`" in text
            annotation = inspect.signature(function).return_annotation
            result_class = typing.get_origin(annotation) or annotation
        # Attributes that only `__init__` sets are listed in the class's docstring.
        attributes = {*dir(result_class), *getattr(result_class, "__dataclass_fields__", ())}
        attributes |= set(re.findall(r"^\s+(\w+): ", result_class.__doc__, re.MULTILINE))
        first_cells = "".join(re.findall(r"^\| (`.*?) \|", text, re.MULTILINE))
        for name, parameters in re.findall(r"`(\w+)(\(.*?\))?`", first_cells):
            assert name in attributes, heading
            if parameters:
                assert name + parameters == format_signature(name, getattr(result_class, name))
            checked_member_count += 1
    assert checked_member_count > 50


def test_the_readme_links_to_every_page():
    linked_pages = set(re.findall(r"\(docs/(\w+\.md)", (ROOT / "README.md").read_text()))
    assert linked_pages == {page.name for page in (ROOT / "docs").glob("*.md")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_have_targets(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
