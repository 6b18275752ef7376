"""`Storage`. TorchRL's own class keeps the rows, with a `LazyImages` for each key of images."""

import contextlib
import copy
import io
import os
import sys
from collections.abc import Iterable, Iterator
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensordict import TensorDictBase, is_leaf_nontensor, is_tensorclass, unravel_key
from torchrl.data import H5StorageCheckpointer, LazyTensorStorage, RoundRobinWriter

from fastframes._paths import Pathlike, expanded
from fastframes._replay.stores.frames import FrameStore
from fastframes._support.arguments import amount
from fastframes.compat.torchrl._dumps import replacing_files, require_whole
from fastframes.compat.torchrl._frames import Frames, Image, Key, images_among, images_saved_in
from fastframes.compat.torchrl._lazy import LazyImages

_TICKET = "_fastframes_ticket"  # the key that saved rows have in place of their images
_FRAMES_FILE, _TICKETS_FILE = "frames.ffrb", f"{_TICKET}.memmap"
_TRAJECTORIES = ("collector", "traj_ids")
_SAMPLERS = "torchrl.data.replay_buffers.samplers"
_PIECE_BYTES = 32 << 20
_ONE_PROCESS = (
    "a fastframes Storage belongs to one process, so it cannot be shared with others. Let the "
    "collector return its data, and extend the buffer in the process that samples it"
)


class Storage(LazyTensorStorage):  # type: ignore[misc]
    """TorchRL's `LazyTensorStorage`, with the images of its TensorDicts shared and compressed.

    An image shares frames with its twin under "next", and with the previous step. With `ndim=2`
    that is the same environment's. Otherwise it is the last step with the same
    `("collector", "traj_ids")` or, without that key, the row before.

    Images take more memory after `MultiStep`, whose "next" is stored apart, and under a writer that
    replaces other rows than the oldest.

    Unlike in TorchRL, a write that fails changes nothing, a dump replaces an earlier one only once
    it is whole, and a `state_dict` is a copy. The images are `frames.ffrb` in a dump, and "frames"
    in a `state_dict`. All rows must have the same shapes and dtypes, a row that was never written
    cannot be read, and `buffer[key] = value` needs a full buffer: use `set_`. Writing images breaks
    the graph of `torch.compile`.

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

    # TorchRL's class sets these.
    max_size: int
    _len: int
    _last_cursor: Any
    _storage: Any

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
        FrameStore(1, **self._options)  # It checks them now.
        self._process = os.getpid()
        self._frames: Frames | None = None
        self._columns: dict[Key, LazyImages] = {}  # as they were put among the rows
        self._is_emptied = False

    @property
    def nbytes(self) -> int:
        """The memory that the rows now held take."""
        if not len(self):
            return 0
        frames = self._settle()
        leaves = [leaf for leaf in self._content_leaves() if not isinstance(leaf, LazyImages)]
        others = sum(leaf.nbytes for leaf in leaves) + (frames.tickets.nbytes if frames else 0)
        return int(others * len(self) // self.max_size + (frames.buffer.nbytes if frames else 0))

    def get(self, index: Any) -> Any:
        """Read the rows at `index`. An int or a slice gives a view, as in `LazyTensorStorage`."""
        frames = self._settle()
        slots = self._copied_slots(index)
        if frames is None or slots is None:
            return super().get(index)
        rows = self._other_keys(index)
        for key, image in frames.read(slots, list(frames.images)).items():
            rows.set(key, image)
        return rows

    def __getitem__(self, index: Any) -> Any:
        caller = sys._getframe(1)
        # Slice samplers read the rows that they drew for the flags, before the buffer reads them.
        if self._frames and caller.f_globals.get("__name__", "").startswith(_SAMPLERS):
            return super().get(index) if is_key(index) else self._other_keys(index)
        rows = self.get(index)
        # A buffer hands the rows to its transforms, which would replace keys of the storage.
        is_transformed = caller.f_code.co_name == "__getitem__" and any(
            getattr(buffer, "_transform", None) for buffer in self._attached_entities
        )
        return rows.copy() if self._frames and is_transformed and rows is self._storage else rows

    def __setitem__(self, index: Any, value: Any) -> None:
        # TorchRL counts a written index in all the room, and a read one in the rows that are held.
        if self._frames and len(self) and not self._is_full:
            slots = self._held_slots()[_as_index(index)]
            with contextlib.suppress(IndexError):
                if torch.equal(slots, self._frames.slots[_as_index(index)]):
                    return self.set(index, value, set_cursor=False)
            return self._set_slots(slots, value)
        return self.set(index, value, set_cursor=False)

    def set(self, cursor: Any, data: Any, *, set_cursor: bool = True) -> None:
        """Write `data` to the rows at `cursor`. `set_cursor` is as in `LazyTensorStorage`."""
        try:
            self._set(cursor, data, set_cursor)
        except BaseException:
            # A writer has moved on already, and would leave rows that count but were not written.
            writer = sys._getframe(1).f_locals.get("self")
            if set_cursor and isinstance(writer, RoundRobinWriter):
                places = torch.as_tensor(cursor).reshape(-1)
                writer._cursor = int(places[0]) if len(places) else writer._cursor
                writer._write_count -= len(places)
            raise

    def dumps(self, path: Pathlike) -> None:
        """Save to the folder `path`, with the images still compressed.

        An earlier dump there is replaced only once the new one is whole.
        """
        folder, rows = Path(expanded(path)), self._packed()
        if folder.suffix == ".h5" and isinstance(self.checkpointer, H5StorageCheckpointer):
            if self._frames:
                raise ValueError(f"{str(folder)!r} names one file, but images need a folder")
            return super().dumps(folder)  # type: ignore[no-any-return]
        with replacing_files(folder) as stage:
            self._plain(rows).dumps(stage)
            if self._frames:
                self._frames.buffer.save(stage / _FRAMES_FILE)
        for name in () if self._frames else (_FRAMES_FILE, _TICKETS_FILE):  # an earlier dump's
            (folder / name).unlink(missing_ok=True)
        return None

    def loads(self, path: Pathlike) -> None:
        """Load what `dumps` wrote to the folder `path`."""
        folder = Path(expanded(path))
        require_whole(folder)
        file = folder / _FRAMES_FILE
        if not file.exists() and self._frames:
            raise RuntimeError(f"{path} has no {_FRAMES_FILE}, so it is not a dump of this storage")
        if not file.exists() and not (folder / _TICKETS_FILE).exists():
            return super().loads(folder)  # type: ignore[no-any-return]
        plain = self._plain(self._packed().clone() if self._frames else None)
        plain.loads(folder)
        if not len(plain):
            return self._empty()
        buffer = FrameStore.load(file, **self._options) if file.exists() else None
        return self._take_over(plain, buffer, repr(str(folder)))

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the content, with the compressed images under "frames"."""
        rows = self._packed()
        if self._frames is None:
            return copy.deepcopy(super().state_dict())  # type: ignore[no-any-return]
        frames = torch.frombuffer(bytearray(self._frames.buffer.to_bytes()), dtype=torch.uint8)
        return {**self._plain(rows.clone()).state_dict(), "frames": frames}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Replace the content with what `state_dict()` returned."""
        if not state_dict["initialized"]:
            return self._empty()
        if "frames" not in state_dict:
            if self._frames or (
                isinstance(rows := state_dict["_storage"], dict) and _TICKET in rows
            ):
                raise RuntimeError(
                    'the state_dict has no "frames", so it is not that of this storage'
                )
            return super().load_state_dict(state_dict)  # type: ignore[no-any-return]
        content = io.BytesIO(state_dict["frames"].cpu().numpy().tobytes())
        buffer = FrameStore.load(content, **self._options)
        plain = self._plain(None)
        plain.load_state_dict(state_dict)
        return self._take_over(plain, buffer, "the state_dict")

    def __getstate__(self) -> Any:
        if get_spawning_popen() is not None:
            raise RuntimeError(_ONE_PROCESS)
        rows = self._packed()
        return super().__getstate__() | {"_storage": rows, "_columns": {}}

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        saved, self._frames = self._frames, None
        self._process, self._columns, self._is_emptied = os.getpid(), {}, False
        if saved:
            self._use(Frames(FrameStore.of(saved.buffer), saved.images, self._storage.pop(_TICKET)))

    def _share_memory_(self) -> None:
        raise RuntimeError(_ONE_PROCESS)

    def _empty(self) -> None:
        super()._empty()
        # The images stay until the next write, since views of the rows outlast this in TorchRL.
        self._is_emptied = True

    def _drop_emptied(self) -> None:
        if self._is_emptied and self._frames:
            self._frames.clear()
        self._is_emptied = False

    def _held_slots(self) -> torch.Tensor:
        assert self._frames is not None
        return self._frames.slots[: self._len_along_dim0]

    def _copied_slots(self, index: Any) -> torch.Tensor | None:
        """The slots at `index`, or None if TorchRL would give a view for it."""
        if self._frames is None or isinstance(index, int | slice) or is_key(index):
            return None
        slots = self._held_slots()[_as_index(index)]
        memories = (each.untyped_storage().data_ptr() for each in (slots, self._frames.slots))
        return None if len({*memories}) == 1 else slots

    def _other_keys(self, index: Any) -> Any:
        rows = self._storage.exclude(*self._columns)
        return (rows if self._is_full else rows[: self._len_along_dim0])[index]

    def _set(self, cursor: Any, data: Any, set_cursor: bool) -> None:
        if os.getpid() != self._process:
            raise RuntimeError(_ONE_PROCESS)
        if isinstance(data, list) and data and isinstance(data[0], TensorDictBase):
            data = torch.stack(data)
        frames = self._settle()
        if frames and is_tensorclass(data):
            data = data.to_tensordict(retain_none=False)
        if frames and not isinstance(data, TensorDictBase):
            raise TypeError(f"this storage holds TensorDicts, but got {type(data).__name__}")
        if frames:
            self._write(frames, cursor, data, set_cursor)
        elif self.initialized or not (images := _images_of(data)):
            super().set(cursor, data, set_cursor=set_cursor)
        else:
            self._write_first(images, cursor, data, set_cursor)

    def _set_slots(self, slots: torch.Tensor, data: Any) -> None:
        places = np.unravel_index(slots.cpu().numpy(), self._storage.shape)
        cursor = tuple(torch.from_numpy(p) if p.ndim else int(p) for p in places)
        self.set(cursor, data, set_cursor=False)

    def _write_first(self, images: dict[Key, Image], cursor: Any, data: Any, counts: bool) -> None:
        rest, max_size = data.exclude(*images), self.max_size
        single = (rest if isinstance(cursor, int | np.integer) else rest[0]).copy()
        try:
            self._init(single.set(_TICKET, torch.zeros(single.shape, dtype=torch.int64)))
            frames = self._new_frames(images, self._storage.pop(_TICKET).zero_())
            self._use(frames)
            self._write(frames, cursor, data, counts)
        except BaseException:
            self._use(None)
            self._storage, self.initialized, self.max_size = None, False, max_size
            self.__dict__.pop("_total_shape_value", None)
            raise

    def _write(self, frames: Frames, cursor: Any, data: Any, counts: bool) -> None:
        """Write the images and the other keys, or neither."""
        leaves, slots = _leaves(data), frames.slots[_as_index(cursor)]
        self._check(leaves, slots.shape, data.ndim)
        # A copy of each view, which the write could change or `_drop_emptied` take away.
        images = {key: _decoded(leaves[key]) for key in frames.images if key in leaves}
        missing = sorted(frames.images.keys() - images.keys())
        if counts and missing and (images or not self._is_full):
            raise RuntimeError(f"Missing keys in data (present in storage): {missing}")
        self._drop_emptied()
        with self._undone_on_failure(_as_index(cursor), leaves.keys() - images.keys()):
            super().set(cursor, data.exclude(*images), set_cursor=counts)
            if images:
                frames.write(slots, images, leaves.get(_TRAJECTORIES))

    @contextlib.contextmanager
    def _undone_on_failure(self, index: Any, keys: Iterable[Key]) -> Iterator[None]:
        columns = {key: self._storage.get(key, None) for key in keys}
        rows = {key: held[index].clone() for key, held in columns.items() if held is not None}
        length, last, last_index = self._len, self._last_cursor, self._last_cursor_index
        try:
            yield
        except BaseException:
            self._storage.exclude(*(columns.keys() - rows.keys()), inplace=True)
            for key, before in rows.items():
                self._storage.set_at_(key, before, index)
            self._set_last_cursor(last_index)
            self._len, self._last_cursor = length, last
            raise

    def _check(self, leaves: dict[Key, Any], rows: torch.Size, lead: int) -> None:
        """Refuse, by its key, a tensor that does not fit."""
        images = self._frames.images if self._frames else {}
        for key, value in leaves.items():
            stored = self._storage.get(key, None)
            if key not in images and not isinstance(stored, torch.Tensor):
                continue
            shape = images[key].shape if key in images else stored.shape[self._storage.ndim :]
            room = (*rows, *shape)
            try:
                fits = value.shape == room or np.broadcast_shapes(value.shape, room) == room
            except ValueError:
                fits = False
            if not fits or (key in images and value.shape[lead:] != shape):
                raise RuntimeError(
                    f"shape mismatch for key {key}: got {tuple(value.shape)}, but the storage "
                    f"takes {room} there"
                )
            if key in images and value.dtype != images[key].dtype:
                raise RuntimeError(
                    f"dtype mismatch for key {key}: got {value.dtype}, but the storage holds "
                    f"{images[key].dtype}"
                )

    def _new_frames(self, images: dict[Key, Image], tickets: torch.Tensor) -> Frames:
        return Frames(FrameStore(tickets.numel(), **self._options), images, tickets)

    def _use(self, frames: Frames | None) -> None:
        """Put the images of `frames` among the rows."""
        if self._frames:
            self._frames.is_retired = True
        self._frames = frames
        self._columns = {k: LazyImages.whole(frames, k) for k in frames.images} if frames else {}
        for key, column in self._columns.items():
            self._storage.set(key, column)

    def _settle(self) -> Frames | None:
        """The frames, which are made anew if a key of images was replaced, renamed or removed.

        That can be done at any time, since `storage[:]` of a full storage is its own TensorDict.
        """
        rows, old = self._storage, self._frames
        if old is None or all(rows.get(key, None) is lazy for key, lazy in self._columns.items()):
            return old
        leaves, frames = _leaves(rows), None
        if images := images_among(leaves, rows.ndim):
            frames = self._new_frames(images, torch.zeros_like(old.tickets))
            held = self._len_along_dim0
            oldest = ((self._last_cursor_index or 0) + 1) if self._is_full else 0
            order = torch.arange(oldest, oldest + held, device=frames.slots.device) % max(held, 1)
            nbytes = sum(leaves[key][0].nbytes for key in images)
            for piece in torch.split(order, max(1, _PIECE_BYTES // nbytes)):
                ids = leaves[_TRAJECTORIES][piece] if _TRAJECTORIES in leaves else None
                frames.write(frames.slots[piece], {k: leaves[k][piece] for k in images}, ids)
        others = {key: _decoded(leaf) for key, leaf in leaves.items() if key not in images}
        with rows.unlock_():
            rows.update(others)
            self._use(frames)
        return frames

    def _packed(self) -> Any:
        """The rows as they are saved, with tickets in place of the images."""
        frames = self._settle()
        self._drop_emptied()
        if frames is None:
            return self._storage
        return self._storage.exclude(*self._columns).set(_TICKET, frames.tickets)

    def _plain(self, rows: Any) -> Any:
        """One of TorchRL's own storages with these rows, to save them or to load into."""
        plain = LazyTensorStorage(self.max_size, device=self.device, ndim=self.ndim)
        plain.checkpointer = self.checkpointer
        if rows is not None:
            plain._storage, plain.initialized, plain._len = rows, True, self._len
            plain._set_last_cursor(self._last_cursor_index)
        return plain

    def _take_over(self, plain: Any, buffer: FrameStore | None, source: str) -> None:
        """Hold the packed rows that `plain` has loaded, with their images from `buffer`."""
        rows = plain._storage.to(self.device)
        tickets = rows.pop(_TICKET, None)
        if rows.ndim < self.ndim or len(rows) != plain._max_size_along_dim0():
            raise ValueError(
                f"{source} has rows of the shape {tuple(rows.shape)}, but max_size is "
                f"{self.max_size} and ndim is {self.ndim}. Pass those that it was saved with"
            )
        if tickets is not None:
            tickets[plain._len_along_dim0 :] = 0
        if buffer is None or tickets is None or not _are_in(buffer, tickets):
            raise ValueError(
                f"{source} lacks the images of its rows, so it was not saved whole. Load another"
            )
        frames = Frames(buffer, images_saved_in(buffer), tickets)
        self._storage, self.initialized, self._is_emptied = rows, True, False
        self.max_size = rows.numel() if self.ndim > 1 else self.max_size
        self.__dict__.pop("_total_shape_value", None)
        self._len = len(plain)
        self._use(frames)
        self._bump_mutation_revision()


def _are_in(buffer: FrameStore, tickets: torch.Tensor) -> bool:
    ids = tickets[tickets != 0] - 1
    return bool(((ids >= buffer.ids.start) & (ids < buffer.ids.stop)).all())


def _leaves(data: Any) -> dict[Key, Any]:
    leaves = data.items(True, True, is_leaf=is_leaf_nontensor)
    return {(key,) if isinstance(key, str) else key: leaf for key, leaf in leaves}


def _images_of(data: Any) -> dict[Key, Image]:
    return images_among(_leaves(data), data.ndim) if isinstance(data, TensorDictBase) else {}


def _decoded(leaf: Any) -> Any:
    return leaf.clone() if isinstance(leaf, LazyImages) else leaf


def is_key(index: Any) -> bool:
    return isinstance(index, str) or (isinstance(index, tuple) and bool(unravel_key(index)))


def _as_index(index: Any) -> Any:
    """`index` as a TensorDict reads it: a list is of rows, and never one entry for each axis."""
    return (index,) if isinstance(index, list | range) else index
