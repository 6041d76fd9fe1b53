import subprocess
import sys
from pathlib import Path

import pytest

import layerprof

SLOW_IMPORTS = {"numpy", "pandas", "matplotlib", "pydantic", "IPython", "layerprof._core"}


@pytest.mark.parametrize(
    "code", ["import layerprof", "import layerprof.cli as c; c.build_command_group()"]
)
def test_starting_imports_nothing_heavy(code):
    listing = f"{code}; import sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert "layerprof" in modules
    assert not SLOW_IMPORTS & set(modules)


@pytest.mark.slow
@pytest.mark.parametrize(("module", "library"), [("run", "numpy"), ("results", "matplotlib")])
def test_a_slow_library_is_imported_only_by_the_stage_that_needs_it(module, library):
    code = f"import sys, layerprof.api.{module}; sys.exit('{library}' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_public_name_exists():
    assert all(getattr(layerprof, name) for name in dir(layerprof))


def test_types_are_packaged_and_the_stub_covers_the_compiled_module():
    from layerprof import _core

    package = Path(layerprof.__file__).parent
    assert (package / "py.typed").exists()
    stub = (package / "_core.pyi").read_text("utf-8")
    owners = [_core, *(value for value in vars(_core).values() if isinstance(value, type))]
    names = {name for owner in owners for name in vars(owner) if not name.startswith("_")}
    assert {name for name in names if name not in stub} == set()
