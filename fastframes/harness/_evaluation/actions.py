"""Members of action spaces: all of them, the nearest to a number, and one that was typed."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

Space = spaces.Space[Any]


def count(space: Space) -> int:
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return math.prod(space.nvec.ravel().tolist())
    if isinstance(space, spaces.MultiBinary):
        return int(2 ** math.prod(space.shape))
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return math.prod(map(count, _parts(space)))
    raise ValueError(f"brute-force needs discrete actions, not {space}: choose another agent")


def members(space: Space) -> list[Any]:
    """Every action of a space that `count` takes, the no-op first."""
    if isinstance(space, spaces.Discrete):
        return sorted(range(space.start, space.start + space.n), key=abs)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return [_joined(space, parts) for parts in itertools.product(*map(members, _parts(space)))]
    low, high = (bound.ravel().tolist() for bound in _bounds(space))
    axes = [sorted(range(a, b + 1), key=abs) for a, b in zip(low, high, strict=True)]
    return [np.array(row, space.dtype).reshape(space.shape) for row in itertools.product(*axes)]


def nearest(space: Space, number: int) -> Any:
    """The action whose every element is as near to `number` as the space allows."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return _joined(space, [nearest(part, number) for part in _parts(space)])
    action = np.clip(number, *_bounds(space)).astype(space.dtype)
    return int(action) if isinstance(space, spaces.Discrete) else action


def parse(space: Space, value: Any) -> Any:
    """`value` as an action. One number stands for all elements, and text is split at commas."""
    try:
        action = _converted(space, value)
    except (ValueError, TypeError, KeyError, OverflowError):
        action = None
    if action is None or not space.contains(action):
        raise ValueError(f"action must be in {space}, not {value!r}")
    return action


def _converted(space: Space, value: Any) -> Any:
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        return {key: _converted(part, value[key]) for key, part in space.items()}
    items = value.strip("[]() ").split(",") if isinstance(value, str) else value
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = _parts(space)
        items = items if isinstance(items, Sequence) else [items]
        pairs = zip(parts, list(items) * len(parts) if len(items) == 1 else items, strict=True)
        return _joined(space, [_converted(*pair) for pair in pairs])
    numbers, shape = np.array(items, np.float64).ravel(), space.shape or ()
    numbers = np.full(shape, numbers[0]) if len(numbers) == 1 else numbers.reshape(shape)
    with np.errstate(all="ignore"):
        action = numbers.astype(space.dtype)
    if not np.isfinite(action).all() or (action.dtype.kind != "f" and (action != numbers).any()):
        raise ValueError
    return int(action) if isinstance(space, spaces.Discrete) else action


def _bounds(space: Space) -> tuple[Any, Any]:
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int), np.ones(space.shape, int)
    if isinstance(space, spaces.Box):
        return space.low, space.high
    raise ValueError(f"{space} has no action that does nothing: choose another agent")


def _parts(space: Any) -> Sequence[Space]:
    return list(space.values()) if isinstance(space, spaces.Dict) else space.spaces


def _joined(space: Space, parts: Sequence[Any]) -> Any:
    return dict(zip(space, parts, strict=True)) if isinstance(space, spaces.Dict) else tuple(parts)
