"""Small numbered rows for TorchRL's buffers, with `LazyTensorStorage` as the oracle."""

import torch
from tensordict import TensorDict
from torchrl import data as rl

from fastframes.compat.torchrl import Storage

SIZE = 8


def image(numbers):
    return (numbers[..., None, None] + torch.arange(256).view(16, 16)).to(torch.uint8)


def rows(first, *shape):
    numbers = first + torch.arange(torch.Size(shape).numel()).view(shape)
    after = {"pixels": image(numbers + 1), "reward": numbers / 2}
    fields = {"action": numbers, "pixels": image(numbers), "map": image(2 * numbers)}
    return TensorDict({**fields, "next": after}, shape)


def extend(buffer, first, count):
    """With `ndim=2`, these are of two environments."""
    buffer.extend(rows(first, count) if buffer.storage.ndim == 1 else rows(first, 2, count // 2))


def empty(ndim=1, storage=Storage, **options):
    return rl.ReplayBuffer(storage=storage(SIZE, ndim=ndim), **options)


def filled(count, ndim=1, **options):
    """Our buffer and TorchRL's own, each given that many rows."""
    buffers = [empty(ndim, storage, **options) for storage in (Storage, rl.LazyTensorStorage)]
    for buffer in buffers:
        for first in range(0, count, 2):
            extend(buffer, first, 2)
    return buffers


def content(buffer):
    """A copy of what samples are drawn from."""
    return buffer.storage.get(torch.arange(buffer.storage._len_along_dim0))


def assert_equal(ours, theirs):
    assert (ours.shape, set(ours.keys(True, True))) == (theirs.shape, set(theirs.keys(True, True)))
    for key, value in theirs.items(True, True):
        assert ours[key].dtype == value.dtype and torch.equal(ours[key], value), key


def assert_go_on_alike(ours, theirs):
    for first in 100, 110:
        assert_equal(content(ours), content(theirs))
        for buffer in ours, theirs:
            extend(buffer, first, 4)
    assert_equal(content(ours), content(theirs))
