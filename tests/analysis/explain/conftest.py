import pytest

import layerprof
from layerprof.api.results import Results


@pytest.fixture(scope="session")
def run_sweep(tmp_path_factory):
    """Run a real sweep without its graphs, which would take longer than its points."""

    def run(**config):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Results, "plot", lambda *_: [])
            directory = tmp_path_factory.mktemp("run")
            return layerprof.run(out=directory, progress=False, graphs=False, **config)

    return run
