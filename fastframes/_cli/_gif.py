"""A stretch of an episode as an animated GIF."""

import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes import Dataset
from fastframes._animation import encode_gif
from fastframes._cli._pictures import newest, to_bytes, to_pictures
from fastframes._extras import require
from fastframes._support.trees import labelled

_DECODED_AT_ONCE = 32
_LONGEST_SIDE = 65_535  # the format's limit


def write_gif(
    buffer: Dataset,
    path: str,
    *,
    start: int | None,
    steps: int,
    field: str | None,
    scale: int,
    fps: int,
) -> dict[str, Any]:
    """Show the newest frame of each step's `obs`, then of the last `next_obs`.

    It stops at the episode's end, and `scale` repeats each pixel along both sides. Three channels
    are RGB, and any other number is drawn side by side in grey. A dtype other than uint8 is
    stretched from its lowest value in the GIF to its highest.
    """
    require("PIL.Image", "gif", "--gif")
    ids = _stretch(buffer, start, steps)
    fields = buffer.stats()["fields"]
    name = _choose_field(fields, field)
    pieces = [(ids[i : i + _DECODED_AT_ONCE], "obs") for i in range(0, len(ids), _DECODED_AT_ONCE)]
    read = functools.partial(buffer.get, n_step=1)
    frames = [
        newest(labelled("obs", getattr(read(piece, fields=[part]), part))[name], fields[name])
        for piece, part in [*pieces, (ids[-1:], "next_obs")]
    ]
    pictures = to_bytes(to_pictures(np.concatenate(frames)))
    height, width = (side * scale for side in pictures.shape[1:3])
    if max(height, width) > _LONGEST_SIDE:
        raise ValueError(f"{name} would be {width}x{height} pixels, which is too large for a GIF")
    large = (picture.repeat(scale, 0).repeat(scale, 1) for picture in pictures)
    Path(path).write_bytes(encode_gif(large, fps))
    return {"path": path, "field": name, "start": int(ids[0]), "steps": len(ids)}


def _stretch(buffer: Dataset, start: int | None, steps: int) -> NDArray[np.int64]:
    held = buffer.ids
    if not len(held):
        raise ValueError("the buffer is empty, so there is nothing to put in a GIF")
    if start is None:
        start = held[0]
    if start not in held:
        raise ValueError(f"--start is {start}, but the file holds ids {held[0]} to {held[-1]}")
    episode = buffer.episode_ids(start)
    stretch: NDArray[np.int64] = episode[episode >= start][:steps]
    return stretch


def _choose_field(fields: Mapping[str, Any], key: str | None) -> str:
    sizes = {name: math.prod(f["shape"]) for name, f in fields.items() if name.startswith("obs")}
    sizes = {n: size for n, size in sizes.items() if size and fields[n]["dtype"] != "text"}
    if not sizes:
        raise ValueError("the observations have no elements, so there is nothing to draw")
    if key is None:
        return max(sizes, key=sizes.__getitem__)
    for name in (key, f"obs[{key!r}]", f"obs[{key}]"):
        if name in sizes:
            return name
    raise ValueError(f"--field is {key!r}, but the file has {', '.join(sizes)}")
