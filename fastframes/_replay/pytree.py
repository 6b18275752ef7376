"""Makes `Batch` a JAX pytree as soon as the user has imported JAX, and never imports it first."""

import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any

from fastframes._replay.batch import NESTS, Batch, Name


def _register(jax: ModuleType) -> None:
    attribute = jax.tree_util.GetAttrKey

    # JAX sorts a dict's keys, which fails for `padded` if it has both names and paths.
    def flatten(batch: Batch) -> tuple[list[tuple[Any, Any]], tuple[Name, ...] | None]:
        names = None if batch.padded is None else tuple(sorted(batch.padded, key=repr))
        padded = tuple((batch.padded or {})[name] for name in names or ())
        children = [(attribute(name), getattr(batch, name)) for name in NESTS]
        return [*children, (attribute("padded"), padded)], names

    def unflatten(names: tuple[Name, ...] | None, children: Any) -> Batch:
        *nests, arrays = children
        padded = None if names is None else dict(zip(names, arrays, strict=True))
        return Batch(**dict(zip(NESTS, nests, strict=True)), padded=padded)

    jax.tree_util.register_pytree_with_keys(Batch, flatten, unflatten)


class _AfterJax:
    """An import hook that finds nothing itself. It only learns when JAX has been imported."""

    def __init__(self) -> None:
        self._is_searching = False

    def find_spec(self, name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        if name != "jax" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        loader, run = spec.loader, spec.loader.exec_module

        def run_and_register(module: ModuleType) -> None:
            del loader.exec_module
            run(module)
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
            _register(module)

        loader.exec_module = run_and_register  # type: ignore[method-assign]
        return spec


def register_with_jax() -> None:
    if hasattr(sys.modules.get("jax"), "tree_util"):
        _register(sys.modules["jax"])
    else:
        sys.meta_path.insert(0, _AfterJax())
