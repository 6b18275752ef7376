"""Running a function once the user has imported some library, without importing it first."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


class _Watcher:
    """An import hook that finds nothing itself. It only learns when one module has been run."""

    def __init__(self, name: str, then: Callable[[ModuleType], None]) -> None:
        self._name, self._then, self._is_searching = name, then, False

    def find_spec(self, name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        loader, run = spec.loader, spec.loader.exec_module

        def run_and_tell(module: ModuleType) -> None:
            del loader.exec_module
            run(module)
            # A new list, since another thread may be going through the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            self._then(module)

        loader.exec_module = run_and_tell  # type: ignore[method-assign]
        return spec


def after_import(name: str, then: Callable[[ModuleType], None]) -> None:
    if module := sys.modules.get(name):
        then(module)
    else:
        sys.meta_path.insert(0, _Watcher(name, then))
