"""Storing frames that have no `next_obs`, as the `next_obs` of the frame before them."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes._replay import trees
from fastframes._replay.buffer import ReplayBuffer


def is_image(shape: tuple[int, ...], dtype: Any) -> bool:
    """Whether an array looks like a picture, and not like a latent or a state."""
    has_sides = any(min(pair) >= 16 for pair in itertools.pairwise(shape))
    name = str(dtype).removeprefix("torch.")
    return has_sides and (name in ("uint8", "uint16") or (name == "float32" and len(shape) >= 3))


class Series:
    """Knows each stream's last step in a buffer."""

    def __init__(self) -> None:
        self.last_ids: dict[int, int] = {}

    def frames_before(
        self, buffer: ReplayBuffer, streams: NDArray[np.int64], frames: dict[Any, NDArray[Any]]
    ) -> dict[Any, NDArray[Any]]:
        """For each row, the frames of its stream's step before or, if there is none, its own.

        `frames` are some of the arrays of `next_obs`, by their keys.
        """
        held = buffer.ids
        seen: dict[int, int] = {}
        earlier, ids = np.arange(len(streams)), np.full(len(streams), -1, np.int64)
        for row, stream in enumerate(streams.tolist()):
            if stream in seen:
                earlier[row] = seen[stream]
            elif (last := self.last_ids.get(stream, -1)) in held:
                ids[row] = last
            seen[stream] = row
        is_stored = ids >= 0
        if not frames or not is_stored.any():
            return {key: array[earlier] for key, array in frames.items()}
        fields: list[trees.Path] = [("next_obs", key) for key in frames]
        stored = buffer.get(ids[is_stored], n_step=1, fields=fields).next_obs
        if is_stored.all():
            return dict(stored)
        before = {key: array[earlier] for key, array in frames.items()}
        for key, array in before.items():
            if array.shape[1:] == stored[key].shape[1:]:  # If not, the add will say so.
                array[is_stored] = stored[key]
        return before

    def note(
        self, buffer: ReplayBuffer, streams: NDArray[np.int64], ids: NDArray[np.int64]
    ) -> None:
        self.last_ids.update(zip(streams.tolist(), ids.tolist(), strict=True))
        if len(self.last_ids) > 2 * len(buffer):
            first = buffer.ids.start
            self.last_ids = {stream: id for stream, id in self.last_ids.items() if id >= first}
