"""Observations as flat lists of fields, following their space's dicts and tuples."""

import math
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np

from fastframes._limits import MAX_OBSERVATION_BYTES, MAX_STACK
from fastframes._support import trees
from fastframes._support.arguments import integer
from fastframes._wrappers.arrays import Array as Array
from fastframes._wrappers.arrays import as_array


class Fields:
    """The leaves of an observation space, in a fixed order. A plain space is one leaf."""

    def __init__(self, space: Any, library: ModuleType) -> None:
        self.spaces: list[Any] = []
        self._paths: list[tuple[Any, ...]] = []
        self._outline = self._visit(space, (), library.spaces)
        self.nested = isinstance(self._outline, dict | tuple)
        self.labels = [trees.label("", path) for path in self._paths]

    def _visit(self, space: Any, path: tuple[Any, ...], kinds: ModuleType) -> Any:
        if isinstance(space, kinds.Dict):
            return {k: self._visit(part, (*path, k), kinds) for k, part in space.spaces.items()}
        if isinstance(space, kinds.Tuple):
            return tuple(
                self._visit(part, (*path, i), kinds) for i, part in enumerate(space.spaces)
            )
        self.spaces.append(space)
        self._paths.append(path)
        return ...

    def split(self, value: Any, name: str = "the observation") -> list[Any]:
        if not self.nested:
            return [value]
        leaves = []
        for path, label in zip(self._paths, self.labels, strict=True):
            leaf = value
            try:
                for key in path:
                    leaf = leaf[key]
            except (LookupError, TypeError):
                raise ValueError(f"{name} lacks {label}, which its space declares") from None
            leaves.append(leaf)
        return leaves

    def join(self, leaves: Iterable[Any]) -> Any:
        return trees.unflatten(self._outline, iter(leaves))

    def arrays(
        self, value: Any, name: str = "the observation", leading: tuple[int, ...] = ()
    ) -> list[Array]:
        """Split `value` into arrays, and refuse shapes that the space does not declare."""
        arrays = [as_array(leaf) for leaf in self.split(value, name)]
        for array, space, label in zip(arrays, self.spaces, self.labels, strict=True):
            if array.shape != (*leading, *space.shape):
                raise ValueError(
                    f"{name}{label} has shape {array.shape}, but the observation space declares "
                    f"{(*leading, *space.shape)}"
                )
        return arrays

    def same_bytes(self, one: Any, other: Any) -> bool:
        return all(
            as_array(a).tobytes() == as_array(b).tobytes()
            for a, b in zip(self.split(one), self.split(other), strict=True)
        )

    def require_dtypes(self, arrays: list[Array], dtypes: list[Any]) -> None:
        for array, dtype, label in zip(arrays, dtypes, self.labels, strict=True):
            if array.dtype != dtype:
                raise TypeError(
                    f"the observation{label} has dtype {array.dtype}, but had {dtype} at reset"
                )

    def require_arrays(self, wrapper: str) -> None:
        for space, label in zip(self.spaces, self.labels, strict=True):
            if not holds_arrays(space):
                raise TypeError(
                    f"{wrapper} needs observations of a fixed shape and numeric dtype, but "
                    f"observation_space{label} is {space}"
                )

    def padding(self, padding: Any) -> list[Array] | None:
        """Return each field's padding frame, or None to repeat an episode's first frame."""
        if isinstance(padding, str):
            if padding not in ("reset", "zero"):
                raise ValueError(f'padding must be "reset", "zero" or a frame, not {padding!r}')
            return [_nearest_zero(space) for space in self.spaces] if padding == "zero" else None
        frames = self.arrays(padding, "padding")
        return [
            _as_declared(frame, space.dtype, f"padding{label}")
            for frame, space, label in zip(frames, self.spaces, self.labels, strict=True)
        ]


def holds_arrays(space: Any) -> bool:
    return (
        getattr(space, "shape", None) is not None
        and space.dtype is not None
        and np.dtype(space.dtype).kind in "biufc"
    )


def fits_deque(space: Any, count: int, envs: int = 1) -> bool:
    """Say whether a `FrameDeque` can hold `count` frames, each `envs` values of `space`."""
    return (
        holds_arrays(space)
        and 1 <= count <= MAX_STACK
        and int(count) * envs * math.prod(space.shape) * np.dtype(space.dtype).itemsize
        <= MAX_OBSERVATION_BYTES
    )


def stack_size(value: Any, name: str) -> int:
    return integer(name, value, 1, MAX_STACK)


def stacked_space(space: Any, count: int, library: ModuleType) -> Any:
    """Return the space of `count` observations along a new first axis."""
    if isinstance(space, library.spaces.Dict):
        return library.spaces.Dict(
            [(key, stacked_space(part, count, library)) for key, part in space.spaces.items()]
        )
    if isinstance(space, library.spaces.Tuple):
        return library.spaces.Tuple([stacked_space(part, count, library) for part in space.spaces])
    if library.__name__ == "gymnasium":
        return library.vector.utils.batch_space(space, count)
    # gym's `batch_space` copies the space's generator, which 0.25 cannot do on a recent NumPy.
    low, high = (np.stack([bound] * count) for bound in _bounds(space))
    if isinstance(space, library.spaces.Discrete) and not low.any():
        return library.spaces.MultiDiscrete(high + 1)
    return library.spaces.Box(low, high, dtype=space.dtype)


def _bounds(space: Any) -> tuple[Array, Array]:
    """Return the least and the greatest value of a Box, Discrete, MultiDiscrete or MultiBinary."""
    if hasattr(space, "low"):
        return space.low, space.high
    count = getattr(space, "nvec", 2 if space.shape else getattr(space, "n", 2))
    low = np.full(space.shape, getattr(space, "start", 0), space.dtype)
    return low, np.asarray(low + (count - 1), space.dtype)


def _nearest_zero(space: Any) -> Array:
    return np.asarray(np.clip(np.zeros(space.shape, space.dtype), *_bounds(space)), space.dtype)


def _as_declared(frame: Array, dtype: np.dtype[Any], name: str) -> Array:
    """Copy `frame` as `dtype`. Floats may round; no other value may change."""
    if frame.dtype.kind in "biuf" or frame.dtype == dtype:
        with np.errstate(invalid="ignore"):
            cast = frame.astype(dtype)
        if dtype.kind in "fc" or np.array_equal(cast, frame):
            return cast
    raise ValueError(f"{name} holds {frame.dtype} values that the space's {dtype} cannot hold")
