"""The images of a TorchRL storage, kept in a `fastframes.ReplayBuffer`."""

import json
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from fastframes import ReplayBuffer
from fastframes._replay import _core
from fastframes._replay.series import Series, is_image

Key = tuple[str, ...]
Ids = NDArray[np.int64]


class Image(NamedTuple):
    """Where one key of a TensorDict is in the buffer."""

    part: str  # "obs" or "next_obs"
    name: str  # in that dict: JSON of the key, and of whether it has a twin under "next"
    shape: tuple[int, ...]
    dtype: torch.dtype


class Frames:
    """An image with a twin under "next" is a transition. Any other is a series of its own."""

    def __init__(self, buffer: ReplayBuffer, images: dict[Key, Image]) -> None:
        self.buffer, self.images, self._series = buffer, images, Series()

    @classmethod
    def for_leaves(cls, leaves: dict[Key, Any], lead: int, buffer: ReplayBuffer) -> "Frames | None":
        """None if these tensors, with `lead` axes of rows, have no image among them."""
        kinds = {
            key: (tuple(value.shape[lead:]), value.dtype)
            for key, value in leaves.items()
            if isinstance(value, torch.Tensor) and is_image(value.shape[lead:], value.dtype)
        }
        # After a MultiStep transform, "next" is several steps on, and so leads to no other row.
        has_twins = ("steps_to_next_obs",) not in leaves
        images = {}
        for key, kind in kinds.items():
            if key[0] != "next" and has_twins and kinds.get(("next", *key)) == kind:
                name, twin = json.dumps([key, True]), ("next", *key)
                images[key], images[twin] = (
                    Image("obs", name, *kind),
                    Image("next_obs", name, *kind),
                )
        for key, kind in kinds.items():
            images.setdefault(key, Image("next_obs", json.dumps([key, False]), *kind))
        return cls(buffer, images) if images else None

    @classmethod
    def of_saved(cls, buffer: ReplayBuffer) -> "Frames":
        images = {}
        for name, array in dict(buffer.get([], fields=["obs"]).obs).items():
            key, has_twin = json.loads(name)
            kind = array.shape[1:], torch.from_numpy(array).dtype
            images[tuple(key)] = Image("obs" if has_twin else "next_obs", name, *kind)
            if has_twin:
                twin = ("next", *key)
                images[twin] = Image("next_obs", name, *kind)
        return cls(buffer, images)

    def read(self, ids: torch.Tensor, keys: list[Key]) -> dict[Key, torch.Tensor]:
        """Rows that were never written, whose id is -1, are zeros."""
        wanted = ids.cpu().numpy()
        is_blank = wanted < 0
        if is_blank.all():
            return {
                k: torch.zeros(*ids.shape, *self.images[k].shape, dtype=self.images[k].dtype)
                for k in keys
            }
        fields = [self.images[key][:2] for key in keys]
        batch = self.buffer.get(np.where(is_blank, wanted.max(), wanted), fields=fields)
        arrays = [getattr(batch, part)[name] for part, name in fields]
        for array in arrays if is_blank.any() else ():
            array[is_blank] = 0
        return dict(zip(keys, map(torch.from_numpy, arrays), strict=True))

    def add(self, tensors: dict[Key, torch.Tensor], streams: Ids) -> Ids:
        """`tensors` has each image, with one axis of rows."""
        parts: dict[str, dict[str, Any]] = {"obs": {}, "next_obs": {}}
        for key, image in self.images.items():
            parts[image.part][image.name] = tensors[key].detach().cpu().numpy()
        alone = {
            name: array for name, array in parts["next_obs"].items() if name not in parts["obs"]
        }
        obs = parts["obs"] | (
            self._series.frames_before(self.buffer, streams, alone) if alone else {}
        )
        nothing = np.empty((len(streams), 0), np.float32)
        ids = self.buffer.add_batch(obs, None, nothing, parts["next_obs"], False, streams=streams)
        if alone:
            self._series.note(self.buffer, streams, ids)
        return ids

    def drops_only(self, replaced: Ids) -> bool:
        """Whether adding as many rows would evict none but these."""
        held = self.buffer.ids
        count = len(held) + len(replaced) - self.buffer.capacity
        return count <= 0 or bool(
            np.isin(np.arange(held.start, held.start + count), replaced).all()
        )

    def keep_only(self, ids: Ids) -> Ids:
        """Move these rows into a buffer that evicts nothing, and return their new ids.

        A ring serves only writers that replace the oldest rows. For any other, replaced rows
        pile up until this is called again.
        """
        kept, places = np.unique(ids, return_inverse=True)
        options = self.buffer._options
        fresh = ReplayBuffer(_core.MAX_HELD, spill=options.spill, threads=options.threads)
        fresh.extend(self.buffer.subset(kept))
        self.buffer, self._series = fresh, Series()
        return places.reshape(ids.shape).astype(np.int64)
