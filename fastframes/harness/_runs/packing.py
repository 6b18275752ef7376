"""A `state_dict` as bytes, from which loading builds plain data and runs no code.

The bytes are MessagePack. None, booleans, floats, text and bytes stand for themselves. Any other
value is a list that starts with its kind: see `_encoded`.
"""

import io
from collections import deque
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


def pack(state: object) -> Tensor:
    """Raises TypeError at a value that is not plain data."""
    return torch.frombuffer(bytearray(msgspec.msgpack.encode(_encoded(state))), dtype=torch.uint8)


def _encoded(value: Any) -> Any:
    if value is None or type(value) in (bool, float, str, bytes):
        return value
    if type(value) is int:
        return ["int", hex(value)]  # A generator's state has more bits than MessagePack takes.
    if isinstance(value, Tensor):
        data = safetensors.torch.save({"": value.detach().cpu().contiguous()})
        return ["tensor", data, value.is_cpu]
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        np.save(file := io.BytesIO(), value, allow_pickle=False)
        return ["array" if isinstance(value, np.ndarray) else "scalar", file.getvalue()]
    if isinstance(value, Mapping):
        return ["dict", [[_encoded(key), _encoded(item)] for key, item in value.items()]]
    if type(value) is deque:
        return ["deque", list(map(_encoded, value)), value.maxlen]
    if type(value) in _COLLECTIONS.values():
        return [type(value).__name__, list(map(_encoded, value))]
    raise TypeError(type(value).__name__)


def unpack(data: Tensor, device: torch.device) -> Any:
    """Tensors that were not on the CPU go to `device`. Raises ValueError if it is damaged."""
    try:
        return _decoded(msgspec.msgpack.decode(data.numpy().tobytes()), device)
    except (TypeError, KeyError, EOFError, RecursionError, safetensors.SafetensorError) as error:
        raise ValueError(repr(error)) from None


def _decoded(value: Any, device: torch.device) -> Any:
    if not isinstance(value, list):
        return value
    kind, data, *more = value
    if kind == "int":
        return int(data, 16)
    if kind == "tensor":
        return safetensors.torch.load(data)[""].to("cpu" if all(more) else device, copy=True)
    if kind in ("array", "scalar"):
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
        return array if kind == "array" else array[()]
    if kind == "dict":
        return {_decoded(key, device): _decoded(item, device) for key, item in data}
    items = [_decoded(item, device) for item in data]
    return deque(items, *more) if kind == "deque" else _COLLECTIONS[kind](items)
