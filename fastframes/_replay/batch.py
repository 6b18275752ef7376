"""What the samplers return."""

import dataclasses
from typing import Any

from fastframes._extras import require
from fastframes._replay import trees


@dataclasses.dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Batch:
    """Transitions as arrays, with the structure that they were added in.

    A target is always `reward + discount * V(next_obs)`. `is_first` and `mask` are None except in
    sequences.
    """

    obs: Any
    action: Any
    reward: Any
    next_obs: Any
    terminated: Any
    truncated: Any
    discount: Any
    ids: Any
    weight: Any
    extras: Any = None
    is_first: Any = None
    mask: Any = None

    def to_torch(self, device: Any = None) -> "Batch":
        """The same batch as tensors. On the CPU they share this batch's memory."""
        torch = require("torch", "train", "Batch.to_torch")
        target = torch.device("cpu" if device is None else device)

        def move(_: trees.Path, array: Any) -> Any:
            tensor = array if isinstance(array, torch.Tensor) else torch.from_numpy(array)
            if target.type == "cuda" and tensor.is_cpu:
                # The transfer reads the pinned copy, so our memory may be recycled before it ends.
                return tensor.pin_memory().to(target, non_blocking=True)
            return tensor.to(target)

        return Batch(**{name: trees.convert(name, getattr(self, name), move) for name in _NAMES})

    def __repr__(self) -> str:
        def describe(_: trees.Path, array: Any) -> str:
            return f"{array.dtype}{list(array.shape)}"

        parts = {name: trees.convert(name, getattr(self, name), describe) for name in _NAMES}
        return f"Batch({', '.join(f'{k}={v}' for k, v in parts.items() if v is not None)})"


Batch.__module__ = "fastframes"
_NAMES = [field.name for field in dataclasses.fields(Batch)]
