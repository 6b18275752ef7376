"""The arrays inside nested dicts and tuples."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def leaves(value: Any, name: str) -> dict[str, NDArray[Any]]:
    """Each array under the name that `stats()` gives it, such as `obs['image']`."""
    if isinstance(value, Mapping):
        parts = list(value.items())
    elif isinstance(value, tuple):
        parts = list(enumerate(value))
    else:
        return {name: np.asarray(value)}
    found: dict[str, NDArray[Any]] = {}
    for key, part in parts:
        found |= leaves(part, f"{name}[{key!r}]")
    return found
