import nbclient
import nbformat
import pytest
from traitlets.config import Config


@pytest.fixture
def make_client(tmp_path, monkeypatch):
    """A factory of clients for a notebook of `cells`, whose kernel runs in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    config = Config(KernelManager={"transport": "ipc"})

    def make(cells, **options):
        cells = [nbformat.v4.new_code_cell(c) if isinstance(c, str) else c for c in cells]
        notebook = nbformat.v4.new_notebook(cells=cells)
        return nbclient.NotebookClient(notebook, config=config, timeout=600, **options)

    return make
