"""bfloat16, which NumPy lacks. The core stores its bits as uint16."""

import importlib.util
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes._extras import require
from fastframes._support.tensors import is_tensor, on_host

NAME = "bfloat16"


def is_named_by(dtype: Any) -> bool:
    """Whether it is the name, or the type of ml_dtypes, JAX or PyTorch."""
    return getattr(dtype, "kind", "V") == "V" and NAME in str(dtype)


def is_type_of(value: Any) -> bool:
    return is_named_by(getattr(value, "dtype", None))


def bits_of(value: Any) -> NDArray[np.uint16]:
    if is_tensor(value):
        return np.asarray(on_host(value).view(require("torch", "train", NAME).uint16))
    return np.asarray(value).view(np.uint16)


def to_float32(bits: NDArray[np.uint16]) -> NDArray[np.float32]:
    return np.asarray(np.left_shift(bits, 16, dtype=np.uint32)).view(np.float32)


def rounded(name: str, array: NDArray[Any], may_round: bool) -> NDArray[np.uint16]:
    """The bits of the nearest values, with ties to even."""
    with np.errstate(all="ignore"):
        single = np.asarray(array.real, np.float32)
        wide = single.view(np.uint32)
        nearest = (wide + np.uint32(0x7FFF) + (wide >> 16 & 1)) >> 16
        bits = np.where(np.isnan(single), 0x7FC0, nearest).astype(np.uint16)
    back = to_float32(bits)
    changed = np.isinf(back) != np.isinf(array) if may_round else (back != array) & (array == array)
    if np.any(changed):
        advice = "" if may_round else "; name bfloat16 in `dtypes` to have values rounded"
        raise ValueError(
            f"{name} has the {array.dtype} value {array[changed][0]}, which a cast to the stored "
            f"bfloat16 would change{advice}"
        )
    return bits


def from_bits(bits: Any) -> Any:
    """A view of them: an array of ml_dtypes or, where that is not installed, a PyTorch tensor."""
    if is_tensor(bits) or not importlib.util.find_spec("ml_dtypes"):
        torch = require("torch", "train", "Reading bfloat16 without the package ml_dtypes")
        tensor = bits if is_tensor(bits) else torch.as_tensor(bits, device="cpu")
        return tensor.view(torch.bfloat16)
    return bits.view(importlib.import_module("ml_dtypes").bfloat16)
