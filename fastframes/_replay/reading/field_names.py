"""Checks of the arguments `fields` and `offsets`. Each returns a form that can be hashed."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from fastframes._replay.batch.batch import Name
from fastframes._support.arguments import INT64_MAX, integer
from fastframes._support.trees import Path, label

Fields = Iterable[Name] | None
Offsets = Mapping[Any, Iterable[int]] | None
Names = tuple[Name, ...] | None
OffsetLists = tuple[tuple[Name, tuple[int, ...]], ...]

MAX_OFFSETS = 1 << 20


def field_names(fields: Fields) -> Names:
    if fields is None:
        return None
    if isinstance(fields, str):
        return (fields,)
    if not isinstance(fields, Iterable):
        raise TypeError(f'fields must be a list such as ["obs", "action"], but is {fields!r}')
    return tuple([checked_name("fields", name) for name in fields])


def offset_lists(offsets: Offsets) -> OffsetLists:
    if offsets is None:
        return ()
    if not isinstance(offsets, Mapping):
        raise TypeError(f'offsets must be a dict such as {{"obs": [-1, 0]}}, but is {offsets!r}')
    return tuple([(checked_name("offsets", n), _steps(n, steps)) for n, steps in offsets.items()])


def path_of(name: Name) -> Path:
    return (name,) if isinstance(name, str) else name


def node_at(option: str, name: Name, tree: Any, whole: str = "a batch") -> Any:
    """The part of `tree` that `name` stands for."""
    path = path_of(name)
    for depth, key in enumerate(path):
        keys = list(range(len(tree)) if type(tree) is tuple else tree if type(tree) is dict else ())
        if key not in keys:
            where = label(str(path[0]), path[1:depth]) if depth else whole
            has = f"has only {', '.join(map(repr, keys))}" if keys else "has no parts"
            is_hinted = depth == 0 and "obs" in keys
            hint = ". A path is a tuple, such as ('obs', 'image')" if is_hinted else ""
            raise ValueError(f"{option} names {name!r}, but {where} {has}{hint}")
        tree = tree[key]
    return tree


def _steps(name: Name, steps: Any) -> tuple[int, ...]:
    label = f"offsets[{name!r}]"
    if isinstance(steps, Mapping):
        raise TypeError(
            f"{label} is a dict, but a part is named by a path such as ('obs', 'image')"
        )
    try:
        given = tuple(itertools.islice(steps, MAX_OFFSETS + 1))
    except TypeError:
        raise TypeError(f"{label} must be a list of steps, but is {steps!r}") from None
    if not 1 <= len(given) <= MAX_OFFSETS:
        raise ValueError(f"{label} must have from 1 to {MAX_OFFSETS:,} steps")
    if set(map(type, given)) == {int} and max(map(abs, given)) <= INT64_MAX:
        return given
    return tuple([integer(f"each of {label}", step, -INT64_MAX) for step in given])


def checked_name(option: str, name: Any) -> Name:
    if isinstance(name, str):
        return name
    if isinstance(name, tuple | list) and name and all(isinstance(k, str | int) for k in name):
        return tuple(name)
    raise TypeError(
        f"{option} takes names such as 'obs' and paths such as ('obs', 'image'), but has {name!r}"
    )
