"""Keeping the observations and extras that `keys` names."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from fastframes._convert.episodes import Columns


def picked(columns: Columns, keys: Sequence[str]) -> Columns:
    """An observation that is not a dict has no keys. It is called "obs", and is always kept."""
    has_keys = isinstance(columns.obs, dict)
    known = [*(_names(columns.obs) if has_keys else ["obs"]), *_names(columns.extras)]
    for key in keys:
        if not any(f"{name}/".startswith(f"{key}/") for name in known):
            raise ValueError(f"there is no key {key!r}: choose from {', '.join(known)}")
    columns = dataclasses.replace(
        columns, extras=_kept(columns.extras, [*keys, *columns.always_kept])
    )
    if not has_keys:
        return columns
    obs = _kept(columns.obs, keys)
    if not obs:
        raise ValueError(f"keys names no observation: add one of {', '.join(_names(columns.obs))}")
    next_obs = columns.next_obs and _kept(columns.next_obs, keys)
    return dataclasses.replace(columns, obs=obs, next_obs=next_obs)


def _names(tree: dict[str, Any]) -> list[str]:
    """The full name of each value that is not a dict. A tuple is kept or dropped whole."""
    names = []
    for key, value in tree.items():
        names += [f"{key}/{name}" for name in _names(value)] if isinstance(value, dict) else [key]
    return names


def _kept(tree: dict[str, Any], keys: Sequence[str], prefix: str = "") -> dict[str, Any]:
    kept = {}
    for key, value in tree.items():
        if prefix + key in keys:
            kept[key] = value
        elif isinstance(value, dict) and (inner := _kept(value, keys, f"{prefix}{key}/")):
            kept[key] = inner
    return kept
