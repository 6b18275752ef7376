"""The ids that a sharded buffer gives out.

One is the shard's index, above 53 bits of the shard's own id plus a `base`. A restarted shard uses
the ids since its snapshot again, so each life of a shard draws a base at random. An id from another
life then names a held transition with a chance of the shard's size in 2**52. No id fits in 32
bits, so one that does was cut.
"""

import secrets

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]

MAX_SHARDS = 1024
_BITS = 53
_MASK = 2**_BITS - 1


def new_base() -> int:
    return 2**32 + secrets.randbits(_BITS - 1)


def require_whole(ids: Ids) -> None:
    """-1 marks padding. A few other numbers that are no ids may be among real ones."""
    if (ids != -1).any() and (ids < 2**32).all():
        raise ValueError(
            "these ids fit in 32 bits, but a sharded buffer's need 64, so they were cut, as "
            "jax.numpy.asarray does. Pass the batch's own `ids`"
        )


def to_global(ids: Ids, shard: int | Ids, base: int | Ids) -> Ids:
    return np.asarray(((ids + base) & _MASK) | (shard << _BITS))


def to_local(ids: Ids, base: int) -> Ids:
    return np.asarray((ids - base) & _MASK)


def shard_of(ids: Ids) -> Ids:
    return ids >> _BITS
