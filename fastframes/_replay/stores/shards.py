"""What a shard of a distributed buffer does with the `ReplayBuffer` that it holds."""

import numpy as np
from numpy.typing import NDArray

from fastframes._replay.reading.arguments import horizon_of
from fastframes._replay.schema.schema import Schema
from fastframes._replay.schema.texts import note_of
from fastframes._replay.stores.buffer import ReplayBuffer
from fastframes._support.arguments import integer


def schema_in(buffer: ReplayBuffer) -> Schema | None:
    return buffer._content.schema if buffer._content else None


def fixed_options(buffer: ReplayBuffer) -> dict[str, float | None]:
    """Those that a snapshot must share with the shard that loads it."""
    options = buffer._options
    return {"capacity": options.capacity, "alpha": options.alpha, "max_bytes": options.max_bytes}


def mass(buffer: ReplayBuffer) -> float:
    """The sum of `priority ** alpha` over all transitions, or their number if uniform."""
    return buffer._content.core.mass() if buffer._content else 0.0


def sample_compressed(
    buffer: ReplayBuffer,
    count: int,
    n_step: int | None = None,
    gamma: float | None = None,
    seed: int | None = None,
) -> NDArray[np.uint8]:
    """Draw as `sample` does, and leave the decoding to a `BatchDecoder`."""
    count, horizon = integer("batch_size", count), horizon_of(buffer, n_step, gamma)
    schema, core = buffer._holding()
    with schema.changing():
        fields = schema.description + note_of(schema.table())
        return core.sample_compressed(count, *horizon, fields, seed)
