"""Some of a buffer's ids, as `among` and `subset` take them."""

from typing import Any

import numpy as np

from fastframes._replay.reading.read import Ids
from fastframes._support.arguments import id_array
from fastframes._support.tensors import on_host


def chosen_ids(name: str, given: Any, held: range | Ids) -> Ids:
    """Ids, a list of arrays of them, or a boolean mask over `held`, as ids that ascend."""
    if isinstance(given, set | frozenset):
        given = list(given)
    elif hasattr(given, "sample_sequences"):
        raise TypeError(f"{name} must be ids, but is a {type(given).__name__}: pass its `ids`")
    if isinstance(given, list) and given and np.ndim(given[0]) == 1:
        ids = np.concatenate(list(map(id_array, given)))
    elif isinstance(given, range) and len(given) <= 2 * len(held):
        ids = np.arange(given.start, given.stop, given.step, dtype=np.int64)
    elif hasattr(given, "next_obs") or (array := np.asarray(on_host(given))).dtype != bool:
        ids = id_array(given if hasattr(given, "next_obs") else array)
    elif array.shape != (len(held),):
        raise ValueError(
            f"{name} is a mask of shape {array.shape}, but it needs a value for each of the "
            f"{len(held):,} ids that are held"
        )
    else:
        places = np.flatnonzero(array).astype(np.int64, copy=False)
        return places + held.start if isinstance(held, range) else held.take(places)
    if ids.shape == (len(held),) and len(held) > 2 and 0 <= ids.min() <= ids.max() <= 1:
        raise ValueError(
            f"{name} has a 0 or a 1 for each id, so it may be a mask: pass it as booleans. If it "
            "means the ids 0 and 1, give each once"
        )
    if ids.ndim == 1 and len(ids) <= 2 * len(held) and (ids[1:] > ids[:-1]).all():
        return ids.copy()
    ids = np.sort(ids, axis=None)
    return np.concatenate([ids[:1], ids[1:][ids[1:] != ids[:-1]]])
