"""Checks of plain arguments. Each returns the value as the core takes it."""

import math
import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes._support.tensors import on_host

INT64_MAX = 2**63 - 1


def integer(name: str, value: Any, low: int = 1, high: float = INT64_MAX) -> int:
    if type(value) is not int:
        if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
            raise TypeError(f"{name} must be an integer, but is {value!r}")
        value = operator.index(value)
    if not low <= value <= high:
        rule = f"at least {low}" if value < low else f"at most {high}"
        raise ValueError(f"{name} must be {rule}, but is {value}")
    return int(value)


def amount(name: str, value: Any) -> int:
    """An integer that people also write as `1e6`."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return integer(name, int(value) if is_whole else value)


def real(name: str, value: Any, high: float = math.inf) -> float:
    if not isinstance(value, float | int | np.floating | np.integer):
        raise TypeError(f"{name} must be a number, but is {value!r}")
    if not 0 <= value <= high or value == math.inf or abs(int(value)) > INT64_MAX:
        rule = "finite and not negative" if high == math.inf else f"from 0 to {high}"
        raise ValueError(f"{name} must be {rule}, but is {value}")
    return float(value)


def choice(name: str, value: Any, choices: Sequence[str]) -> int:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, but is {value!r}")
    return choices.index(value)


def random_state(seed: Any) -> int:
    """Fold a seed of any size into 64 bits. None draws one from the system."""
    if seed is None:
        return int.from_bytes(os.urandom(8), "little")
    return integer("seed", seed, 0, math.inf) % (2**64 - 59)


def id_array(ids: Any) -> NDArray[np.int64]:
    if hasattr(ids, "next_obs"):
        raise TypeError("ids must be integers, but is a batch: pass its `ids`")
    array = ids if type(ids) is np.ndarray else np.asarray(on_host(ids))
    if array.dtype.kind == "O" and all(type(item) is int for item in array.flat):
        array = np.asarray(np.clip(array, -INT64_MAX, INT64_MAX))  # No such id is ever held.
    elif array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"ids must be integers, but have dtype {array.dtype}")
    array = array.astype(np.int64, order="C", copy=False)
    return array if array.flags.aligned else array.copy()
