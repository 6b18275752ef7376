"""What stands for the rows and the images in `storage[:]`, which samplers take to read flags."""

from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDict
from torch.utils._pytree import tree_leaves, tree_map_only

Read = Callable[[torch.Tensor], torch.Tensor]
Write = Callable[[torch.Tensor, torch.Tensor], None]


class AllRows(TensorDict):  # type: ignore[misc]
    """The rows of a full storage. TorchRL's own are the storage itself, so `buffer[key] = value`
    changes what is stored."""

    writes_through = False  # Copies have this class too.

    def __setitem__(self, index: Any, value: Any) -> None:
        parts = index if isinstance(index, tuple) else (index,)
        if self.writes_through and parts and all(isinstance(part, str) for part in parts):
            held = self.get(index, None)
            are_tensors = isinstance(held, torch.Tensor) and isinstance(value, torch.Tensor)
            if are_tensors and (held.shape, held.dtype) == (value.shape, value.dtype):
                held.copy_(value.detach())
                return
        super().__setitem__(index, value)


class LazyImages(torch.Tensor):
    """A tensor that decodes the rows that are indexed, and all of them for any other operation."""

    _slots: torch.Tensor
    _read: Read
    _write: Write

    @staticmethod
    def __new__(
        cls: Any,
        slots: torch.Tensor,
        shape: tuple[int, ...],
        dtype: torch.dtype,
        read: Read,
        write: Write,
    ) -> "LazyImages":
        made: LazyImages = torch.Tensor._make_wrapper_subclass(
            cls, (*slots.shape, *shape), dtype=dtype, device=slots.device
        )
        made._slots, made._read, made._write = slots, read, write
        return made

    def __repr__(self) -> str:  # type: ignore[override]
        return f"LazyImages(shape={tuple(self.shape)}, dtype={self.dtype})"

    def __getitem__(self, index: Any) -> torch.Tensor:
        if self._picks_rows(index):
            return self._read(self._slots[index])
        return self._read(self._slots)[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if self._picks_rows(index):
            slots = self._slots[index]
            shape = (*slots.shape, *self.shape[self._slots.ndim :])
            self._write(slots, torch.as_tensor(value, dtype=self.dtype).expand(shape))
        else:
            whole = self._read(self._slots)
            whole[index] = value
            self._write(self._slots, whole)

    def numpy(self, *, force: bool = False) -> Any:
        return self._read(self._slots).numpy(force=force)

    def tolist(self) -> Any:
        return self._read(self._slots).tolist()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._read(self._slots).__reduce_ex__(protocol)  # type: ignore[no-untyped-call]

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        return self._read(self._slots)

    def _picks_rows(self, index: Any) -> bool:
        parts = index if isinstance(index, tuple) else (index,)
        if any(part is Ellipsis or part is None for part in parts):
            return False
        is_mask = [isinstance(p, torch.Tensor) and p.dtype == torch.bool for p in parts]
        axes = sum(part.ndim if mask else 1 for part, mask in zip(parts, is_mask, strict=True))
        return axes <= self._slots.ndim

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        lazies = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, cls)]
        decoded = {id(lazy): lazy._read(lazy._slots) for lazy in lazies}
        given, named = tree_map_only(cls, lambda lazy: decoded[id(lazy)], (args, kwargs or {}))
        result = operation(*given, **named)
        if operation._schema.is_mutable and isinstance(args[0], cls):
            args[0]._write(args[0]._slots, given[0])
            return args[0]
        return result
