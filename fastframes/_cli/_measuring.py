"""Filling a buffer, checking that it gives back what it got, and timing it."""

import hashlib
import itertools
import math
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastframes import ReplayBuffer
from fastframes._support.trees import labelled

_FIELDS = ("obs", "action", "reward", "next_obs", "terminated", "truncated")
_CHECKED_SAMPLES = 4096
_TIMED_SECONDS = 0.5


def fill(buffer: ReplayBuffer, steps: Iterable[tuple[Any, ...]]) -> dict[int, bytes]:
    """Add steps until it is full. Returns a digest by id, so that the check needs no dense copy."""
    steps = itertools.islice(steps, buffer.capacity)
    try:
        from tqdm import tqdm
    except ImportError:  # An array is measured with the base install.
        pass
    else:
        steps = tqdm(steps, "adding", buffer.capacity, unit="step", leave=False, disable=None)
    digests = {}
    for obs, action, reward, next_obs, terminated, truncated in steps:
        step = (obs, action, np.float32(reward), next_obs, bool(terminated), bool(truncated))
        digests[buffer.add(*step)] = _digest(labelled("", step))
    return digests


def check(buffer: ReplayBuffer, digests: dict[int, bytes], batch_size: int) -> int:
    """Compare sampled transitions with those added, and return how many."""
    batches = math.ceil(min(_CHECKED_SAMPLES, len(buffer)) / batch_size)
    for _ in range(batches):
        batch = buffer.sample(batch_size)
        arrays = labelled("", tuple(getattr(batch, field) for field in _FIELDS))
        for row, sampled in enumerate(batch.ids.tolist()):
            step = {name: array[row] for name, array in arrays.items()}
            if _digest(step) != digests[sampled]:
                raise ValueError(f"transition {sampled} came back different from what was played")
    return batches * batch_size


def sample_rate(buffer: ReplayBuffer, batch_size: int) -> float:
    """Transitions sampled per second."""
    batches, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < _TIMED_SECONDS:
        buffer.sample(batch_size)
        batches += 1
    return batches * batch_size / elapsed


def add_rate(buffer: ReplayBuffer, **options: Any) -> float:
    """Transitions added per second, as in the benchmarks: to a full buffer, from warm arrays.

    Between an environment's steps the caches are cold, and that would be timed instead.
    """
    capacity = min(len(buffer), 1000)
    timed = ReplayBuffer(capacity, **options)
    times: list[float] = []
    end = math.inf
    for count, id in enumerate(itertools.cycle(buffer.ids), 1):
        batch = buffer.get([id])
        step = [_only_row(getattr(batch, field)) for field in _FIELDS]
        start = time.perf_counter()
        timed.add(*step)
        times.append(time.perf_counter() - start)
        if count == capacity:
            end = start + _TIMED_SECONDS
        elif start > end:
            break
    return len(times[capacity:]) / sum(times[capacity:])


def _only_row(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _only_row(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_only_row, value))
    return value[0]


def _digest(arrays: dict[str, Any]) -> bytes:
    digest = hashlib.blake2b(digest_size=16)
    for name in sorted(arrays):
        digest.update(np.asarray(arrays[name]).tobytes())
    return digest.digest()
