"""Getting a batch from a `DataLoader`'s worker to the trainer.

PyTorch gives each tensor fresh shared memory, which costs five times as much as reading the cache.
Here small tensors go through the pipe, and large ones are stacked into *blocks* of shared memory
that are used again. A block's first byte is set for as long as the trainer may have it.
"""

import math
import mmap
import os
import sys
import tempfile
import weakref
from collections.abc import Sequence
from multiprocessing import reduction
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info
from torch.utils.data._utils import collate

_LARGEST_PIPED = 64 << 10
_MOST_BLOCKS = 32  # for each worker
_HEADER = 4096
_PLAIN = (torch.bool, torch.uint8, torch.int64, torch.float32)
_SHARED = "/dev/shm"
_HAS_BLOCKS = sys.platform == "linux" and os.access(_SHARED, os.W_OK)
# Blocks are used only on Linux, and their calls are missing elsewhere.
_os: Any = os
_mmap: Any = mmap
_reduction: Any = reduction


class Row(dict[str, Any]):
    """An item in a worker, which `default_collate` hands to `_collate`."""

    def __reduce__(self) -> Any:
        return dict, (dict(self),)


class _Rows(Row):
    """A batch in a worker. The trainer gets a plain dict."""

    blocks: dict[str, tuple[torch.Tensor, "_Block"]]


def item_type() -> type[dict[str, Any]]:
    return Row if get_worker_info() is not None and _HAS_BLOCKS else dict


class _Block:
    def __init__(self, size: int) -> None:
        with tempfile.TemporaryFile(dir=_SHARED) as file:
            self.size, self.descriptor = size, os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)
        _os.posix_fallocate(self.descriptor, 0, _HEADER + size)  # If it is full, this says so.
        self.memory = mmap.mmap(self.descriptor, _HEADER + size)
        self._lent: weakref.ref[Any] | None = None

    def is_free(self) -> bool:
        return not (self._lent and self._lent() is not None) and not self.memory[0]

    def lend(self, like: torch.Tensor, count: int) -> torch.Tensor:
        array = np.frombuffer(self.memory, like.numpy().dtype, count * like.numel(), _HEADER)
        self._lent = weakref.ref(array)
        return torch.from_numpy(array).view(count, *like.shape)


_blocks: list[_Block] = []  # the least recently lent first


def _block_for(size: int) -> _Block:
    block = next((each for each in _blocks if each.size == size and each.is_free()), None)
    block = block or _Block(size)
    _blocks[:] = [*(each for each in _blocks if each is not block), block][-_MOST_BLOCKS:]
    return block


def _is_plain(value: Any) -> bool:
    is_tensor = type(value) is torch.Tensor and value.layout == torch.strided
    return is_tensor and value.dtype in _PLAIN and value.is_cpu and not value.requires_grad


def _collate(rows: Sequence[dict[str, Any]], *, collate_fn_map: Any = None) -> dict[str, Any]:
    batch = _Rows()
    batch.blocks = {}
    for key, first in rows[0].items():
        values = [row[key] for row in rows]
        if not _is_plain(first) or any(getattr(v, "dtype", None) != first.dtype for v in values):
            batch[key] = collate.collate(values, collate_fn_map=collate_fn_map)
        elif (size := len(rows) * first.nbytes) <= _LARGEST_PIPED:
            batch[key] = torch.stack(values)
        else:
            block = _block_for(size)
            batch[key] = torch.stack(values, out=block.lend(first, len(rows)))
            batch.blocks[key] = batch[key], block
    return batch


def _sent(batch: _Rows) -> Any:
    """A user's `collate_fn` may have changed it."""
    parts: dict[str, Any] = {}
    for key, value in batch.items():
        stacked, block = batch.blocks.pop(key, (None, None))
        if block and id(value) == id(stacked) and _is_plain(value) and value.is_contiguous():
            block.memory[0] = 1
            place = _reduction.DupFd(block.descriptor), value.numpy().dtype, tuple(value.shape)
            parts[key] = _mapped, place
        elif _is_plain(value) and value.nbytes <= _LARGEST_PIPED:
            parts[key] = torch.from_numpy, (value.numpy(),)
        else:
            parts[key] = None, value
    return _arrived, (parts,)


def _arrived(parts: dict[str, Any]) -> dict[str, Any]:
    return {key: make(*value) if make else value for key, (make, value) in parts.items()}


def _mapped(handle: Any, dtype: Any, shape: tuple[int, ...]) -> torch.Tensor:
    descriptor = handle.detach()
    try:
        memory = _mmap.mmap(descriptor, 0, _mmap.MAP_SHARED | _mmap.MAP_POPULATE)
    finally:
        os.close(descriptor)
    array = np.frombuffer(memory, dtype, math.prod(shape), _HEADER)
    weakref.finalize(array, _release, memory, _forks[0]).atexit = False
    return torch.from_numpy(array).view(shape)


def _release(memory: mmap.mmap, forks: int) -> None:
    if forks == _forks[0]:  # If not, another process may have the tensor too.
        memory[0] = 0


def _note_fork() -> None:
    _forks[0] += 1


_forks = [0]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_fork, after_in_child=_blocks.clear)
collate.default_collate_fn_map[Row] = _collate
reduction.ForkingPickler.register(_Rows, _sent)
