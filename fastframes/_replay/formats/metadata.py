"""What a file says about its data: a dict that JSON can hold."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Metadata = dict[str, Any]


def checked(metadata: Any) -> Metadata:
    """A copy as a file gives it back: tuples and NumPy's arrays are lists."""
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, but is a {type(metadata).__name__}")
    try:
        plain: Metadata = json.loads(json.dumps(_plain("metadata", metadata)))
    except RecursionError:
        raise ValueError("metadata holds itself, or is nested too deeply") from None
    return plain


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufUT":
        value = value.tolist()
    if isinstance(value, Mapping):
        if others := [key for key in value if not isinstance(key, str)]:
            raise TypeError(f"{name} has the key {others[0]!r}, but JSON has only text for keys")
        return {key: _plain(f"{name}[{key!r}]", part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(f"{name}[{i}]", part) for i, part in enumerate(value)]
    if isinstance(value, float) and not np.isfinite(value):
        raise ValueError(f"{name} is {value}, which JSON cannot hold")
    if value is not None and not isinstance(value, str | int | float):
        raise TypeError(f"{name} is a {type(value).__name__}, which JSON cannot hold")
    return value


def stored(value: Any) -> Metadata:
    """What a file had, once JSON has read it."""
    if not isinstance(value, dict):
        raise ValueError("its metadata is no dict")
    return value


def shared_by(each: Sequence[Metadata]) -> Metadata:
    """The keys that all have, with one value."""
    return {
        key: value
        for key, value in (each[0] if each else {}).items()
        if all(key in other and other[key] == value for other in each[1:])
    }
