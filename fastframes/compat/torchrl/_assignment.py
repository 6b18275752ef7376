"""`buffer[key] = value` and `buffer[i, j] = rows`, for a buffer whose storage is ours.

TorchRL assigns both to `buffer[:]`. That is a temporary unless the storage is full, has one axis
and is read through no transform, and the write is then lost. The storage is never told of it, so
only the buffer's own method can be mended.
"""

import functools
from typing import Any

import torch
from tensordict import TensorDictBase
from torchrl.data import ReplayBuffer

from fastframes.compat.torchrl._storage import Storage, is_key


def mend_assignment() -> None:
    original = ReplayBuffer.__setitem__

    @functools.wraps(original)
    def assign(buffer: Any, index: Any, value: Any) -> None:
        storage = getattr(buffer, "_storage", None)
        is_ours = isinstance(storage, Storage) and storage._frames is not None
        if not is_ours or not (is_key(index) or (isinstance(index, tuple) and len(index) > 1)):
            return original(buffer, index, value)  # type: ignore[no-any-return]
        with buffer._replay_lock:
            write = _assign_key if is_key(index) else _assign_rows
            write(storage, buffer.dim_extend, index, value)
        return None

    ReplayBuffer.__setitem__ = assign


def _assign_key(storage: Any, time_axis: int, key: Any, value: Any) -> None:
    if not storage._is_full:
        raise ValueError(
            f"buffer[{key!r}] = value replaces the key in all {storage.max_size} rows, but only "
            f"{len(storage)} are held. Use buffer.set_({key!r}, value) for a key that exists, and "
            "give a new key to extend"
        )
    given = storage._storage.empty().transpose(0, time_axis).set(key, value)
    column = given.transpose(0, time_axis).apply(_own_copy).get(key)
    before = storage._storage.get(key, None)
    storage._storage.set(key, column)
    try:
        storage._settle()
    except BaseException:
        if before is None:
            storage._storage.del_(key)
        else:
            storage._storage.set(key, before)
        raise
    storage._bump_mutation_revision()


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def _assign_rows(storage: Any, time_axis: int, index: tuple[Any, ...], value: Any) -> None:
    if not isinstance(value, dict | TensorDictBase):  # A number goes to every key.
        storage.get(slice(None)).transpose(0, time_axis)[index] = value
        return
    slots = storage._held_slots().transpose(0, time_axis)[index]
    if isinstance(value, dict):
        value = storage._storage.from_dict_instance(value, batch_size=slots.shape)
    storage._set_slots(slots, value)
