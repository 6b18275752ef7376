"""From whatever an environment hands over to NumPy, and back. No other library is imported."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes._frames import LazyFrames

Array = NDArray[Any]


def is_tensor(value: Any) -> bool:
    """Say whether `value` is an array of PyTorch, or of an Array API library other than NumPy."""
    if isinstance(value, np.ndarray | np.generic):
        return False
    return _is_torch(value) or hasattr(value, "__array_namespace__")


def as_array(value: Any) -> Array:
    """Return `value` as a NumPy array, which may share its memory. Tensors may be on any device."""
    if type(value) is np.ndarray:
        return value
    if _is_torch(value):
        if value.dtype == sys.modules["torch"].bfloat16:  # NumPy has no such type.
            value = value.float()
        value = value.numpy(force=True)
    elif isinstance(value, list | tuple) and value and _is_torch(value[0]):
        value = [as_array(part) for part in value]
    return np.asarray(value)


def like(model: Any, array: Array) -> Any:
    """Return `array` in the library and on the device of `model`."""
    if not is_tensor(model):
        return array
    if _is_torch(model):
        return sys.modules["torch"].from_numpy(array).to(model.device)
    return model.__array_namespace__().asarray(array, device=model.device)


def copy_of(value: Any) -> Any:
    """Return NumPy values that no later change to `value` reaches, in the same dicts and tuples."""
    if isinstance(value, np.ndarray):
        return value.copy("K")
    if value is None or isinstance(value, int | float | np.generic | LazyFrames):
        return value
    if isinstance(value, Mapping):
        return {key: copy_of(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(copy_of(part) for part in value)
    return as_array(value).copy()


def as_flags(value: Any) -> Array:
    """Return a bool for each row. Libraries give them as bytes, floats, tensors or a column."""
    return as_array(value).astype(bool, copy=False).reshape(-1)


def as_rewards(value: Any, batch_axes: int = 0) -> Any:
    """Return one number for each step, if that is all there is. Libraries may give it an axis."""
    if isinstance(value, int | float):
        return value
    rewards = as_array(value)
    return (
        rewards.reshape(rewards.shape[:batch_axes])
        if {*rewards.shape[batch_axes:]} == {1}
        else rewards
    )


def same_values(final: Any, shown: Any) -> bool:
    """Compare in the dtype of `shown`: a vector casts what it shows, but not final observations."""
    expected = as_array(shown)
    return as_array(final).astype(expected.dtype).tobytes() == expected.tobytes()


def changed_rows(before: list[Array], after: list[Array]) -> Array:
    """Return which rows differ in any field. Bytes are compared, so NaN equals itself."""
    changed = np.zeros(len(after[0]), bool)
    for old, new in zip(before, after, strict=True):
        changed |= np.fromiter(
            (a.tobytes() != b.tobytes() for a, b in zip(old, new, strict=True)), bool
        )
    return changed


def _is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)
