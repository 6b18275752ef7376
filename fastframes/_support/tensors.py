"""Between NumPy arrays and other libraries' tensors. Only what returns tensors imports PyTorch."""

import sys
from typing import Any

import numpy as np

from fastframes._extras import require


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def on_host(value: Any) -> Any:
    """A PyTorch tensor of any device as one that NumPy can read. Other values stay as they are."""
    if isinstance(value, list) and value and is_tensor(value[0]):
        return [on_host(item) for item in value]
    return value.detach().cpu() if is_tensor(value) else value


def device_of(device: Any, needed_by: str) -> Any:
    return require("torch", "train", needed_by).device("cpu" if device is None else device)


def to_device(array: Any, device: Any) -> Any:
    """`array` as a tensor there. If that is a copy, it has read `array` when this returns."""
    tensor = array
    if not is_tensor(array):
        array = np.asarray(array)
        if array.dtype.kind in "OU":  # Text stays as it is.
            return array
        if array.dtype.name == "bfloat16":
            return to_device(array.view(np.uint16), device).view(sys.modules["torch"].bfloat16)
        if not array.dtype.isnative or any(stride < 0 for stride in array.strides):
            array = array.astype(array.dtype.newbyteorder("="), order="C")
        tensor = sys.modules["torch"].from_numpy(array)
    # CUDA reads ordinary memory before it returns, but pinned memory only later.
    may_return_early = device.type == "cuda" and tensor.is_cpu and not tensor.is_pinned()
    return tensor.to(device, non_blocking=may_return_early)


def rows_for(array: Any, rows: Any) -> Any:
    """A tensor of rows may also index the text that stayed beside the tensors."""
    return on_host(rows).numpy() if isinstance(array, np.ndarray) and is_tensor(rows) else rows


def kind_of(array: Any) -> str:
    return f"a tensor on {array.device}" if is_tensor(array) else "an array"


def concatenate(arrays: list[Any]) -> Any:
    if is_tensor(arrays[0]):
        return sys.modules["torch"].cat(arrays)
    for array in arrays:
        if not isinstance(array, np.ndarray) and hasattr(array, "__array_namespace__"):
            return array.__array_namespace__().concat(arrays)
    return np.concatenate(arrays, dtype=arrays[0].dtype)
