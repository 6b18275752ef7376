"""Steps that can be checked from their content alone, for tests with no single order of calls."""

import numpy as np

from tests.support import assert_same

_BACKGROUND = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)


def observations(counts):
    """Stacks of four frames, each a fixed picture with its own count written into it."""
    numbers = np.asarray(counts, np.int64)[..., None] + np.arange(4)
    stacks = np.tile(_BACKGROUND, (*numbers.shape, 1, 1))
    stacks[..., 9, 8:16] = numbers[..., None].view(np.uint8)
    return stacks


def add_counting(buffer, first, count, stream=0):
    """Add steps whose action is their count, in episodes of 50."""
    counts = np.arange(first, first + count)
    obs, next_obs = observations(counts), observations(counts + 1)
    return buffer.add_batch(obs, counts, counts % 5, next_obs, counts % 50 == 49, streams=stream)


def assert_intact(batch):
    assert_same(batch.obs, observations(batch.action))
    assert_same(batch.next_obs, observations(batch.action + 1))
    assert (batch.reward == batch.action % 5).all()
    assert (batch.terminated == (batch.action % 50 == 49)).all()
