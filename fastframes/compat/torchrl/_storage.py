"""`Storage`. TorchRL's own class keeps all but the images, and for each row their id here."""

import functools
import io
import os
import sys
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from torchrl.data import LazyTensorStorage, TensorStorage

from fastframes import ReplayBuffer
from fastframes._paths import Pathlike, expanded
from fastframes._replay import files
from fastframes._replay.arguments import amount
from fastframes.compat.torchrl._frames import Frames, Key
from fastframes.compat.torchrl._lazy import AllRows, LazyImages

_TICKET = "_fastframes_ticket"  # a row's id among the frames, plus one; 0 if it was never written
_FRAMES_FILE = "frames.ffrb"
_TRAJECTORIES = ("collector", "traj_ids")
_SAMPLERS = "torchrl.data.replay_buffers.samplers"
_ONE_PROCESS = (
    "a fastframes Storage belongs to one process, so it cannot be shared with others. Let the "
    "collector return its data, and extend the buffer in the process that samples it"
)


class Storage(LazyTensorStorage):  # type: ignore[misc]
    """TorchRL's `LazyTensorStorage`, with the images of its TensorDicts shared and compressed.

    Args:
        max_size: The most rows to hold.
        device: Where samples are returned. Images are kept in the host's memory.
        ndim: 2 for batches of `[env, time]`.
        compilable: As in `LazyTensorStorage`.
        spill: A folder in which to keep the images, as for a `ReplayBuffer`.
        threads: The most threads to decode with.

    Raises:
        RuntimeError: It is shared with another process, or an image's shape or dtype changes.

    Example:
        >>> import torch
        >>> from tensordict import TensorDict
        >>> from torchrl.data import TensorDictReplayBuffer
        >>> from fastframes.compat.torchrl import Storage
        >>> buffer = TensorDictReplayBuffer(storage=Storage(1_000_000), batch_size=8)
        >>> pixels = torch.zeros((100, 3, 64, 64), dtype=torch.uint8)
        >>> rows = buffer.extend(TensorDict({"pixels": pixels}, [100]))
        >>> tuple(buffer.sample()["pixels"].shape)
        (8, 3, 64, 64)
    """

    __module__ = "fastframes.compat.torchrl"

    def __init__(
        self,
        max_size: int,
        *,
        device: torch.device | str = "cpu",
        ndim: int = 1,
        compilable: bool = False,
        spill: Pathlike | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(
            amount("max_size", max_size), device=device, ndim=ndim, compilable=compilable
        )
        self._options: dict[str, Any] = {"spill": spill, "threads": threads}
        ReplayBuffer(1, **self._options)  # It checks them now.
        self._frames: Frames | None = None
        self._process = os.getpid()

    @property
    def nbytes(self) -> int:
        """The memory that the rows now held take."""
        if not self.initialized:
            return 0
        others = sum(leaf.nbytes for leaf in self._content_leaves()) * len(self) // self.max_size
        return int(others + (self._frames.buffer.nbytes if self._frames else 0))

    def get(self, index: Any) -> Any:
        """Read the rows at `index`, with their images decoded."""
        is_all = isinstance(index, slice) and index == slice(None)
        rows = self._rows(index, is_lazy=is_all)
        if is_all and self._frames and self._is_full and type(rows) is TensorDict:
            rows.__class__, rows.writes_through = AllRows, True
        return rows

    def __getitem__(self, index: Any) -> Any:
        # Slice samplers read the rows that they drew for the flags, before the buffer reads them.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        return self._rows(index, is_lazy=True) if caller.startswith(_SAMPLERS) else self.get(index)

    def _rows(self, index: Any, is_lazy: bool) -> Any:
        rows = super().get(index)
        if self._frames is None or isinstance(rows, torch.Tensor):
            return rows
        data, keys = rows.exclude(_TICKET).clone(recurse=False), list(self._frames.images)
        images: dict[Key, Any]
        if is_lazy:
            held = _numbers(self._storage.numel()).view(self._storage.shape)[: self._len_along_dim0]
            slots = held[index].to(rows[_TICKET].device)
            images = {key: self._lazy(key, slots) for key in keys}
        else:
            images = self._frames.read(rows[_TICKET] - 1, keys)
        for key, image in images.items():
            data.set(key, image)
        return data

    def set(self, cursor: Any, data: Any, *, set_cursor: bool = True) -> None:
        """Write `data` to the rows at `cursor`. `set_cursor` is as in `LazyTensorStorage`."""
        if os.getpid() != self._process:
            raise RuntimeError(_ONE_PROCESS)
        if isinstance(data, list) and data and isinstance(data[0], TensorDictBase):
            data = torch.stack(data)
        if not isinstance(data, TensorDictBase) or (self.initialized and self._frames is None):
            return super().set(cursor, data, set_cursor=set_cursor)  # type: ignore[no-any-return]
        leaves = {_as_key(key): value for key, value in data.items(True, True)}
        frames = self._frames or self._first_frames(leaves, data, cursor)
        if frames is None:
            return super().set(cursor, data, set_cursor=set_cursor)  # type: ignore[no-any-return]

        rest = data.exclude(*frames.images)
        if not self.initialized:
            single = rest if _is_int(cursor) else rest[0]
            self._init(
                single.clone(recurse=False).set(
                    _TICKET, torch.zeros(single.shape, dtype=torch.int64)
                )
            )
            self._storage[_TICKET].zero_()
            self._frames = frames
        slots = self._slots_at(cursor)
        self._check(leaves, slots.shape, data.ndim)
        if images := {key: leaves[key] for key in frames.images if key in leaves}:
            if set_cursor and len(images) < len(frames.images):
                missing = sorted(frames.images.keys() - images.keys())
                raise RuntimeError(f"Missing keys in data (present in storage): {missing}")
            self._write(slots, images, leaves.get(_TRAJECTORIES))
        super().set(cursor, rest, set_cursor=set_cursor)

    def flatten(self) -> Any:
        """Return the rows as a storage with one axis."""
        if self.ndim == 1 or self._frames is None:
            return super().flatten()
        return TensorStorage(self[: self._len_along_dim0].flatten(0, self.ndim - 1))

    def dumps(self, path: Pathlike) -> None:
        """Save to the folder `path`, with the images still compressed."""
        super().dumps(Path(expanded(path)))
        if self._frames:
            self._frames.buffer.save(Path(expanded(path), _FRAMES_FILE))

    def loads(self, path: Pathlike) -> None:
        """Load what `dumps` wrote to the folder `path`."""
        file = Path(expanded(path), _FRAMES_FILE)
        if not file.exists() and self._frames:
            raise RuntimeError(f"{path} has no {_FRAMES_FILE}, so it is not a dump of this storage")
        buffer = ReplayBuffer.load(file, **self._options) if file.exists() else None
        super().loads(file.parent)
        self._frames = Frames.of_saved(buffer) if buffer is not None else None
        self._forget_rows_not_held()

    def state_dict(self) -> dict[str, Any]:
        """Return the content, with the compressed images under "frames"."""
        state: dict[str, Any] = super().state_dict()
        if self._frames:
            files.write(file := io.BytesIO(), self._frames.buffer._state())
            state["frames"] = torch.frombuffer(bytearray(file.getbuffer()), dtype=torch.uint8)
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Replace the content with what `state_dict()` returned."""
        frames = None
        if "frames" in state_dict:
            buffer = ReplayBuffer(1, **self._options)
            content = io.BytesIO(state_dict["frames"].cpu().numpy().tobytes())
            options = {name: getattr(buffer._options, name) for name in self._options}
            buffer._adopt(files.read(content, "the state_dict's frames", **options))
            frames = Frames.of_saved(buffer)
        elif self._frames:
            raise RuntimeError('the state_dict has no "frames", so it is not that of this storage')
        super().load_state_dict(state_dict)
        self._frames = frames

    def __getstate__(self) -> Any:
        if get_spawning_popen() is not None:
            raise RuntimeError(_ONE_PROCESS)
        return super().__getstate__()

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        self._process = os.getpid()

    def _share_memory_(self) -> None:
        raise RuntimeError(_ONE_PROCESS)

    def _empty(self) -> None:
        super()._empty()
        self._forget_rows_not_held()
        if self._frames:
            self._frames.buffer.clear()

    def _forget_rows_not_held(self) -> None:
        if self._frames:
            self._storage[_TICKET][self._len_along_dim0 :] = 0

    def _first_frames(self, leaves: dict[Key, Any], data: Any, cursor: Any) -> Frames | None:
        across = data.shape[not _is_int(cursor) :].numel()  # the slots of one position
        size = across * (self.max_size if self.ndim == 1 else -(-self.max_size // across))
        return Frames.for_leaves(leaves, data.ndim, ReplayBuffer(size, **self._options))

    def _slots_at(self, cursor: Any) -> torch.Tensor:
        """The places that `cursor` names among the tickets, counted as in a flat array."""
        slots = _numbers(self._storage.numel()).view(self._storage.shape)
        return slots[list(cursor) if isinstance(cursor, range) else cursor].long()

    def _check(self, leaves: dict[Key, Any], rows: torch.Size, lead: int) -> None:
        """Raise now what TorchRL would raise only after the images had been written."""
        images = self._frames.images if self._frames else {}
        for key, value in leaves.items():
            stored = self._storage.get(key, None)
            if key not in images and not isinstance(stored, torch.Tensor):
                continue
            shape = images[key].shape if key in images else stored.shape[self._storage.ndim :]
            try:
                fits = np.broadcast_shapes(value.shape, (*rows, *shape)) == (*rows, *shape)
            except ValueError:
                fits = False
            if not fits or (key in images and value.shape[lead:] != shape):
                raise RuntimeError(
                    f"shape mismatch for key {key}: got {tuple(value.shape)}, but the storage "
                    f"takes {(*rows, *shape)} there"
                )
            if key in images and value.dtype != images[key].dtype:
                raise RuntimeError(
                    f"dtype mismatch for key {key}: got {value.dtype}, but the storage holds "
                    f"{images[key].dtype}"
                )

    def _write(self, slots: torch.Tensor, images: dict[Key, Any], trajectories: Any = None) -> None:
        frames, tickets = self._frames, self._storage[_TICKET].view(-1)
        assert frames is not None
        flat = slots.reshape(-1)
        rows = {
            key: image.expand(*slots.shape, *frames.images[key].shape).reshape(
                -1, *frames.images[key].shape
            )
            for key, image in images.items()
        }
        if others := [key for key in frames.images if key not in rows]:
            rows |= frames.read(tickets[flat] - 1, others)
        is_piling_up = len(frames.buffer) > 2 * len(tickets)
        if is_piling_up or not frames.drops_only(tickets[flat].cpu().numpy() - 1):
            held = tickets > 0
            moved = frames.keep_only(tickets[held].cpu().numpy() - 1)
            tickets[held] = torch.from_numpy(moved + 1).to(tickets.device)
        # Frames are shared along a stream: an environment's column or, failing that, a trajectory.
        streams = flat % self._storage.shape[1:].numel()
        if (
            self._storage.ndim == 1
            and trajectories is not None
            and trajectories.numel() == len(flat)
        ):
            streams = trajectories.reshape(-1).long().abs()
        ids = frames.add(rows, streams.cpu().numpy())
        places, last = np.unique(flat.numpy()[::-1], return_index=True)  # The last write wins.
        tickets[places] = torch.from_numpy(ids[::-1][last] + 1).to(tickets.device)

    def _lazy(self, key: Key, slots: torch.Tensor) -> LazyImages:
        assert self._frames is not None
        image = self._frames.images[key]

        def read(some: torch.Tensor) -> torch.Tensor:
            assert self._frames is not None
            ids = self._storage[_TICKET].view(-1)[some] - 1
            return self._frames.read(ids, [key])[key].to(some.device)

        def write(some: torch.Tensor, values: torch.Tensor) -> None:
            self._write(some.cpu(), {key: values})

        return LazyImages(slots, image.shape, image.dtype, read, write)


@functools.lru_cache(8)
def _numbers(count: int) -> torch.Tensor:
    return torch.arange(count, dtype=torch.int32 if count < 2**31 else torch.int64)


def _is_int(cursor: Any) -> bool:
    return isinstance(cursor, int | np.integer)


def _as_key(key: Any) -> Key:
    return (key,) if isinstance(key, str) else key
