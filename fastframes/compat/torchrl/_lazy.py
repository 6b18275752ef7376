"""What stands for a key of images among the tensors of a storage."""

import math
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from fastframes.compat.torchrl._frames import Frames, Key

_aten = torch.ops.aten
_CHANGE_ONLY_STRIDES = (_aten.squeeze_, _aten.unsqueeze_, _aten.t_, _aten.transpose_)


class LazyImages(torch.Tensor):
    """The tensor that would hold one key of all slots, or a view of it. It has no memory.

    Its shape, strides and offset are those of the real thing, and tell which slots it covers. An
    operation decodes those, and one that works in place stores them again.
    """

    _frames: Frames
    _key: Key

    @staticmethod
    def __new__(cls: Any, frames: Frames, key: Key, like: torch.Tensor) -> "LazyImages":
        made: LazyImages = torch.Tensor._make_wrapper_subclass(
            cls,
            like.shape,
            strides=like.stride(),
            storage_offset=like.storage_offset(),
            dtype=like.dtype,
            device=frames.slots.device,
        )
        made._frames, made._key = frames, key
        return made

    @classmethod
    def whole(cls, frames: Frames, key: Key) -> "LazyImages":
        _, _, shape, dtype = frames.images[key]
        return cls(
            frames, key, torch.empty(*frames.slots.shape, *shape, dtype=dtype, device="meta")
        )

    def __repr__(self) -> str:  # type: ignore[override]
        if self._slots().numel() == 1:
            return repr(self._decoded())
        return f"LazyImages(shape={tuple(self.shape)}, dtype={self.dtype})"

    def numpy(self, *, force: bool = False) -> Any:
        array = self._decoded().numpy(force=force)
        array.flags.writeable = False  # A write to it would not reach the storage.
        return array

    def tolist(self) -> Any:
        return self._decoded().tolist()

    def __dlpack__(self, **options: Any) -> Any:
        return self._decoded().__dlpack__(**options)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._decoded().__reduce_ex__(protocol)  # type: ignore[no-untyped-call]

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        return self._decoded()

    def share_memory_(self) -> NoReturn:
        raise _needs_memory("share_memory_")

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        if args and isinstance(args[0], cls):
            result = args[0]._without_decoding_all(operation, args[1:], kwargs)
            if result is not NotImplemented:
                return result
        lazies = {id(leaf): leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, cls)}
        decoded = {number: lazy._decoded() for number, lazy in lazies.items()}
        given, named = tree_map_only(cls, lambda lazy: decoded[id(lazy)], (args, kwargs))
        result = operation(*given, **named)
        written = [
            args[place] if place < len(args) else kwargs.get(argument.name)
            for place, argument in enumerate(operation._schema.arguments)
            if argument.alias_info and argument.alias_info.is_write
        ]
        for leaf in tree_leaves(written):
            if isinstance(leaf, cls):
                leaf._store(leaf._slots(), decoded[id(leaf)])
        stands_for = {id(decoded[number]): lazy for number, lazy in lazies.items()}
        return tree_map_only(torch.Tensor, lambda t: stands_for.get(id(t), t), result)

    def _without_decoding_all(self, operation: Any, args: Any, kwargs: Any) -> Any:
        """The result of taking a view or of indexing rows. NotImplemented for anything else."""
        if operation.is_view:
            # In inference mode, `reshape` and others that may copy arrive in one piece.
            result = operation.decompose(self, *args, **kwargs)
            return self._view(operation, args, kwargs) if result is NotImplemented else result
        if torch.Tag.inplace_view in operation.tags:
            if operation.overloadpacket not in _CHANGE_ONLY_STRIDES:
                raise _needs_memory(operation.overloadpacket.__name__)
            with torch._C._DisableTorchDispatch():
                return operation(self, *args, **kwargs)
        if operation not in (_aten.index.Tensor, _aten.index_put_.default):
            return NotImplemented
        indices, *rest = args
        slots = self._slots()
        masks = [index for index in indices if index is not None and index.dtype.itemsize == 1]
        if not self.numel() or len(indices) + sum(m.ndim - 1 for m in masks) >= slots.ndim:
            return NotImplemented
        slots = _aten.index(slots, indices)
        if not rest:
            return self._within(self._read(slots), slots)
        values, *accumulates = rest
        if any(accumulates) or values.dtype != self.dtype:
            return NotImplemented
        self._store(slots, values)
        return self

    def _view(self, operation: Any, args: Any, kwargs: Any) -> Any:
        memory = torch.empty(
            self._frames.slots.numel() * self._slot_size(), dtype=self.dtype, device="meta"
        )
        like = memory.as_strided(self.shape, self.stride(), self.storage_offset())
        views = operation(like, *args, **kwargs)
        with torch.inference_mode(self.is_inference()):
            if isinstance(views, torch.Tensor):
                return LazyImages(self._frames, self._key, views)
            return [LazyImages(self._frames, self._key, view) for view in views]

    def _slot_size(self) -> int:
        """How many of this tensor's elements make an image."""
        image = self._frames.images[self._key]
        size, rest = divmod(math.prod(image.shape) * image.dtype.itemsize, self.dtype.itemsize)
        if rest:
            raise _needs_memory(f"a view as {self.dtype}")
        return size

    def _layout(self) -> tuple[int, int]:
        """How many of the first axes step over whole images, and how many images the rest cover."""
        size, axes = self._slot_size(), list(zip(self.shape, self.stride(), strict=True))

        def count(inner: list[tuple[int, int]]) -> int:
            start = int(self.storage_offset()) % size
            return (start + sum((length - 1) * stride for length, stride in inner)) // size + 1

        is_whole = [length == 1 or (stride > 0 and stride % size == 0) for length, stride in axes]
        lead = [*is_whole, False].index(False)
        # Several longer runs could overlap, and a write to one would then undo that to another.
        return (lead, 1) if count(axes[lead:]) == 1 else (0, count(axes))

    def _slots(self) -> torch.Tensor:
        """For each index of those first axes, the run of slots that the rest cover."""
        if not self.numel():
            return self._frames.slots[:0]
        size, (lead, count) = self._slot_size(), self._layout()
        steps = [stride // size for stride in self.stride()[:lead]]
        first = self.storage_offset() // size
        return self._frames.slots.as_strided((*self.shape[:lead], count), (*steps, 1), first)

    def _read(self, slots: torch.Tensor) -> torch.Tensor:
        return self._frames.read(slots, [self._key])[self._key]

    def _within(self, images: torch.Tensor, slots: torch.Tensor) -> torch.Tensor:
        """This tensor's part of the decoded images of these runs of slots, as a view."""
        size, (lead, _) = self._slot_size(), self._layout()
        runs = images.view(-1).view(self.dtype).view(*slots.shape, size)
        return runs.as_strided(
            (*slots.shape[:-1], *self.shape[lead:]),
            (*runs.stride()[:-2], *self.stride()[lead:]),
            self.storage_offset() % size,
        )

    def _decoded(self) -> torch.Tensor:
        if not self.numel():
            return torch.empty(self.shape, dtype=self.dtype, device=self.device)
        slots = self._slots()
        return self._within(self._read(slots), slots)

    def _store(self, slots: torch.Tensor, values: torch.Tensor) -> None:
        if not slots.numel():
            return
        with self._frames.lock:
            images = self._read(slots)
            self._within(images, slots).copy_(values)
            self._frames.write(slots, {self._key: images})


def _needs_memory(what: str) -> ValueError:
    return ValueError(f"{what} cannot work on images that are still in a Storage: clone() them")
