"""The dict of `ReplayBuffer.stats`."""

import copy
from typing import Any

from fastframes._replay import _core
from fastframes._replay.schema.content import Content
from fastframes._replay.schema.options import Options
from fastframes._support import trees

_COUNTS = ("transitions", "episodes", "streams", "chunks")
_KINDS_OF_BYTES = ("frames", "columns", "index", "working", "priorities")


def collect_stats(options: Options, content: Content | None) -> dict[str, Any]:
    found: dict[str, Any] = dict.fromkeys(_COUNTS, 0) | {"bytes": dict.fromkeys(_KINDS_OF_BYTES, 0)}
    fields: dict[str, dict[str, Any]] = {}
    dense = 0
    if content:
        schema, found = content.schema, content.core.stats()
        slots = *schema.observations, *schema.columns
        fields = {slot.name: {"shape": slot.shape, "dtype": slot.type_name} for slot in slots}
        paths = trees.paths(schema.obs)
        for slot, path, stored in zip(schema.observations, paths, found["fields"], strict=True):
            fields[slot.name] |= stored | {"codec": options.codec_at(path)}
        # `obs`, `next_obs`, the columns and the two flags.
        dense = sum(slot.nbytes for slot in (*schema.observations, *slots)) + 2
    return {
        **{name: found[name] for name in _COUNTS},
        "frames": sum(field.get("frames", 0) for field in fields.values()),
        "nbytes": sum(found["bytes"].values()),
        "mapped_nbytes": found.get("mapped", 0),
        "dense_nbytes": dense * found["transitions"],
        "bytes": found["bytes"],
        "n_step": options.n_step,
        "gamma": options.gamma,
        "alpha": options.alpha,
        "codec": copy.deepcopy(options.codec),
        "simd": _core.simd_level(),
        "fields": fields,
    }
