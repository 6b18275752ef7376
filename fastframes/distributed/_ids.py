"""The ids that a sharded buffer gives out.

One is the shard's index, above 53 bits of the shard's own id plus a `base`. A restarted shard uses
the ids since its snapshot again, so each life of a shard draws a base at random. An id from another
life then names a held transition with a chance of the shard's size in 2**53.
"""

import secrets

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]

MAX_SHARDS = 1024
_BITS = 53
_MASK = 2**_BITS - 1


def new_base() -> int:
    return secrets.randbits(_BITS)


def to_global(ids: Ids, shard: int | Ids, base: int | Ids) -> Ids:
    return np.asarray(((ids + base) & _MASK) | (shard << _BITS))


def to_local(ids: Ids, base: int) -> Ids:
    return np.asarray((ids - base) & _MASK)


def shard_of(ids: Ids) -> Ids:
    return ids >> _BITS
