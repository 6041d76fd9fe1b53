"""Detection of IPython and Jupyter, without importing either."""

import sys
from typing import Any


def get_running_shell() -> Any:
    """Return the active IPython shell, or None."""
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def is_in_notebook() -> bool:
    """Return whether this process is a Jupyter kernel."""
    return hasattr(get_running_shell(), "kernel")
