"""Imports of libraries that the base install leaves out."""

import importlib
from types import ModuleType


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra of this package brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name is None or not f"{module}.".startswith(f"{error.name}."):
            raise
        python = ", on Python 3.12 or later" if extra == "lerobot" else ""
        raise ModuleNotFoundError(
            f"{purpose} needs {module}, which is not installed: install fastframes with its "
            f'"{extra}" extra{python} (in a checkout: pip install ".[{extra}]")',
            name=error.name,
        ) from None
