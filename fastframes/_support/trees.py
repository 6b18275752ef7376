"""Nests of dicts and tuples. None is a nest with no leaves, and anything else is a leaf."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

MAX_DEPTH = 32

Path = tuple[str | int, ...]


def label(name: str, path: Path) -> str:
    return name + "".join(f"[{key!r}]" for key in path)


def convert(name: str, tree: Any, leaf: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    """Copy `tree` into plain dicts and tuples, with each leaf replaced by `leaf(path, value)`."""
    if tree is None:
        return None
    if not isinstance(tree, Mapping | tuple):
        return leaf(path, tree)
    if len(path) == MAX_DEPTH:
        raise ValueError(f"{name} is nested more than {MAX_DEPTH} deep, which is the limit")
    if isinstance(tree, tuple):
        return tuple(convert(name, item, leaf, (*path, i)) for i, item in enumerate(tree))
    items = list(tree.items())  # Iterating over a TensorDict gives its rows, and not its keys.
    for key, _ in items:
        if not isinstance(key, str | int):
            raise TypeError(f"{label(name, path)} must have str or int keys, but has {key!r}")
    return {key: convert(name, item, leaf, (*path, key)) for key, item in items}


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    convert("", tree, lambda _, value: found.append(value))
    return found


def paths(tree: Any) -> list[Path]:
    found: list[Path] = []
    convert("", tree, lambda path, _: found.append(path))
    return found


def labelled(name: str, tree: Any) -> dict[str, Any]:
    """Each leaf under its label, such as `obs['image']`."""
    return dict(zip((label(name, path) for path in paths(tree)), leaves(tree), strict=True))


def flatten(
    name: str, like: Any, tree: Any, into: list[Any], partial: bool = False, path: Path = ()
) -> None:
    """Append the leaves of `tree` in the order of `like`, whose structure it must have.

    With `partial`, keys may be missing, and each leaf that is not there gives None.
    """
    if partial and tree is None:
        into += [None] * len(leaves(like))
    elif type(like) is dict:
        if type(tree) is not dict and isinstance(tree, Mapping):
            tree = dict(tree.items())
        if type(tree) is not dict or not (
            tree.keys() <= like.keys() if partial else tree.keys() == like.keys()
        ):
            raise _mismatch(label(name, path), like, tree)
        for key, item in like.items():
            flatten(name, item, tree.get(key), into, partial, (*path, key))
    elif type(like) is tuple:
        if not isinstance(tree, tuple | list) or len(tree) != len(like):
            raise _mismatch(label(name, path), like, tree)
        for i, item in enumerate(like):
            flatten(name, item, tree[i], into, partial, (*path, i))
    elif like is not None:
        into.append(tree)
    elif tree is not None and not (isinstance(tree, Mapping) and not list(tree.keys())):
        raise _mismatch(label(name, path), like, tree)


def _mismatch(name: str, like: Any, tree: Any) -> ValueError:
    def describe(node: Any) -> str:
        if isinstance(node, Mapping):
            return f"a dict with keys {list(node.keys())}"
        if isinstance(node, tuple | list):
            return f"a {type(node).__name__} of {len(node)}"
        return "None" if node is None else f"of type {type(node).__name__}"

    return ValueError(f"{name} is {describe(tree)}, but at the first add it was {describe(like)}")


def unflatten(like: Any, values: Iterator[Any]) -> Any:
    if type(like) is dict:
        return {key: unflatten(item, values) for key, item in like.items()}
    if type(like) is tuple:
        return tuple([unflatten(item, values) for item in like])
    return None if like is None else next(values)


def lookup(tree: Any, path: Path) -> Any:
    """The leaf of `tree` at or above `path`, or None."""
    for key in path:
        if type(tree) is dict:
            tree = tree.get(key)
        elif type(tree) is tuple:
            tree = tree[key] if isinstance(key, int) and 0 <= key < len(tree) else None
    return None if type(tree) in (dict, tuple) else tree


def to_json(tree: Any, leaf: Callable[[Any], Any] = lambda value: value) -> Any:
    if type(tree) is dict:
        return {"dict": [[key, to_json(item, leaf)] for key, item in tree.items()]}
    if type(tree) is tuple:
        return {"tuple": [to_json(item, leaf) for item in tree]}
    return None if tree is None else {"leaf": leaf(tree)}


def from_json(node: Any) -> Any:
    if node is None:
        return None
    if "dict" in node:
        return {key: from_json(item) for key, item in node["dict"]}
    if "tuple" in node:
        return tuple(from_json(item) for item in node["tuple"])
    return node["leaf"]
