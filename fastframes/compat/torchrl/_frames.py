"""The images of a TorchRL storage, kept in a store of frames."""

import json
import threading
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from fastframes._images import is_kept_as_frames
from fastframes._replay.stores.frames import FrameStore

Key = tuple[str, ...]
Ids = NDArray[np.int64]


class Image(NamedTuple):
    """Where one key of a TensorDict is in the buffer."""

    part: str  # "obs" or "next_obs"
    name: str  # in that dict: JSON of the key, and of whether it has a twin under "next"
    shape: tuple[int, ...]
    dtype: torch.dtype


def images_among(leaves: dict[Key, Any], lead: int) -> dict[Key, Image]:
    """The images among tensors that have `lead` axes of rows."""
    kinds = {
        key: (tuple(value.shape[lead:]), value.dtype)
        for key, value in leaves.items()
        if isinstance(value, torch.Tensor)
        and is_kept_as_frames(value.shape[lead:], value.dtype, key)
    }
    # After a MultiStep transform, "next" is several steps on, and so leads to no other row.
    has_twins = ("steps_to_next_obs",) not in leaves
    images = {}
    for key, kind in kinds.items():
        if key[0] != "next" and has_twins and kinds.get(("next", *key)) == kind:
            name, twin = json.dumps([key, True]), ("next", *key)
            images[key], images[twin] = Image("obs", name, *kind), Image("next_obs", name, *kind)
    for key, kind in kinds.items():
        images.setdefault(key, Image("next_obs", json.dumps([key, False]), *kind))
    return images


def images_saved_in(buffer: FrameStore) -> dict[Key, Image]:
    images = {}
    for name, array in dict(buffer.get([], fields=["obs"]).obs).items():
        key, has_twin = json.loads(name)
        kind = array.shape[1:], torch.from_numpy(array).dtype
        images[tuple(key)] = Image("obs" if has_twin else "next_obs", name, *kind)
        if has_twin:
            twin = ("next", *key)
            images[twin] = Image("next_obs", name, *kind)
    return images


class Frames:
    """An image with a twin under "next" is a transition. Any other is a series of its own.

    A *slot* is a place in the storage, counted as in a flat array. Its *ticket* is the id of its
    images in the buffer plus one, or 0 if it has none.
    """

    def __init__(self, buffer: FrameStore, images: dict[Key, Image], tickets: torch.Tensor) -> None:
        self.buffer, self.images, self.tickets = buffer, images, tickets.contiguous()
        dtype = torch.int32 if tickets.numel() < 2**31 else torch.int64
        self.slots = torch.arange(tickets.numel(), dtype=dtype, device=tickets.device)
        self.slots = self.slots.view(tickets.shape)
        self.lock = threading.RLock()  # A write may renumber every ticket.
        self.is_retired = False  # The storage has others, and only views of it still have these.

    def read(self, slots: torch.Tensor, keys: list[Key]) -> dict[Key, torch.Tensor]:
        fields = [self.images[key][:2] for key in keys]
        with self.lock:
            ids = self._ids(slots)
            if (ids < 0).any():
                row = np.unravel_index(slots.cpu().numpy()[ids < 0][0], self.slots.shape)[0]
                raise ValueError(
                    f"row {row} of the storage has no images: it was never written, or the "
                    "storage was emptied since. Write the whole row, or clone() rows that are to "
                    "outlast empty()"
                )
            batch = self.buffer.get(ids, fields=fields)
        return {
            key: torch.from_numpy(getattr(batch, part)[name]).to(slots.device)
            for key, (part, name) in zip(keys, fields, strict=True)
        }

    def write(self, slots: torch.Tensor, images: dict[Key, Any], trajectories: Any = None) -> None:
        """Replace some of the images of these slots. If it fails, all stay as they were."""
        if self.is_retired:
            raise ValueError(
                "this image was read before the storage was loaded, or an image key of it was "
                "replaced, so writing to it would change nothing. Index the buffer again"
            )
        flat, rows = slots.reshape(-1), {}
        if not len(flat):
            return
        for key, image in images.items():
            shape = self.images[key].shape
            rows[key] = image.detach().expand(*slots.shape, *shape).reshape(-1, *shape)
        # Frames are shared along a stream: an environment's column or, failing that, a trajectory.
        streams = flat % self.slots.shape[1:].numel()
        if self.slots.ndim == 1 and trajectories is not None and trajectories.numel() == len(flat):
            streams = trajectories.reshape(-1).long().abs()
        with self.lock:
            if others := [key for key in self.images if key not in rows]:
                rows |= self.read(flat, others)
            arrays = {key: tensor.cpu().numpy() for key, tensor in rows.items()}
            is_piling_up = len(self.buffer) > 2 * self.slots.numel()
            if is_piling_up or not self._drops_only(self._ids(flat)):
                self._keep_only_held()
            ids = self._add(arrays, streams.cpu().numpy())
            places, last = np.unique(flat.cpu().numpy()[::-1], return_index=True)  # The last wins.
            self.tickets.view(-1)[places] = torch.from_numpy(ids[::-1][last] + 1).to(flat.device)

    def clear(self) -> None:
        with self.lock:
            self.tickets.zero_()
            self.buffer.clear()

    def __getstate__(self) -> dict[str, Any]:
        """A pickled storage has the tickets among its rows, and makes new `Frames` of this."""
        return {"buffer": self.buffer, "images": self.images}

    def _ids(self, slots: torch.Tensor) -> Ids:
        return np.asarray(self.tickets.view(-1)[slots].cpu().numpy() - 1)

    def _add(self, arrays: dict[Key, NDArray[Any]], streams: Ids) -> Ids:
        """`arrays` has each image, with one axis of rows."""
        parts: dict[str, dict[str, Any]] = {"obs": {}, "next_obs": {}}
        for key, image in self.images.items():
            parts[image.part][image.name] = arrays[key]
        return self.buffer.add_batch(parts["next_obs"], streams, before=parts["obs"])

    def _drops_only(self, replaced: Ids) -> bool:
        """Whether adding as many rows would evict none but these."""
        held = self.buffer.ids
        count = len(held) + len(replaced) - self.buffer.capacity
        return count <= 0 or bool(
            np.isin(np.arange(held.start, held.start + count), replaced).all()
        )

    def _keep_only_held(self) -> None:
        """Move the rows that have a ticket into a buffer that evicts nothing.

        A ring serves only writers that replace the oldest rows. For any other, replaced rows
        pile up until this is called again.
        """
        held = self.tickets > 0
        kept, places = np.unique(self.tickets[held].cpu().numpy() - 1, return_inverse=True)
        self.buffer = self.buffer.compacted(kept)
        self.tickets[held] = torch.from_numpy(places.astype(np.int64) + 1).to(held.device)
