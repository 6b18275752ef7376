"""One array of a transition, and the rules for turning a value into it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes._replay import _core
from fastframes._support import bfloat16
from fastframes._support.tensors import on_host

Shape = tuple[int, ...]


def numeric_array(name: str, value: Any) -> NDArray[Any]:
    if bfloat16.is_type_of(value):
        return bfloat16.to_float32(bfloat16.bits_of(value))
    if type(value) is range:  # It is refused before its array is made.
        batch_length(name, value)
    try:
        array = value if type(value) is np.ndarray else np.asarray(on_host(value))
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"{name} cannot be made an array: {error}") from error
    if array.dtype.kind not in "biufc":
        found = (
            f"has dtype {array.dtype}"
            if isinstance(value, np.ndarray)
            else f"is a {type(value).__name__} that gives dtype {array.dtype}"
        )
        raise TypeError(f"{name} must be numeric or bool, but {found}")
    return array


def _holds_every_value(target: np.dtype[Any], source: np.dtype[Any]) -> bool:
    # NumPy calls int64 to float64 safe, but it rounds.
    wide_integer = source.kind in "iu" and source.itemsize == 8 and target.kind in "fc"
    return not wide_integer and np.can_cast(source, target)


def _cast(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    return (array if dtype.kind == "c" else array.real).astype(dtype)


@dataclass(frozen=True, slots=True)
class Slot:
    name: str
    dtype: np.dtype[Any]
    shape: Shape = ()
    may_round: bool = False  # to its float type
    largest_rounded: float = math.inf
    is_control: bool = False  # a flag, stream or priority: its type is ours, not the first add's
    is_text: bool = False  # then `dtype` is that of the codes in texts.py
    is_bfloat16: bool = False  # then it is that of its bits
    plural: str | None = None  # its name in `add_batch`, if that differs

    @property
    def type_name(self) -> str:
        return "text" if self.is_text else bfloat16.NAME if self.is_bfloat16 else self.dtype.name

    @property
    def is_coded(self) -> bool:
        """Whether `dtype` only stands for its type."""
        return self.is_text or self.is_bfloat16

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def convert(
        self, value: Any, lead: Shape, mask: NDArray[np.bool_] | None = None
    ) -> NDArray[Any]:
        """Return `value` as an array of this dtype, with the dimensions `lead` before its own."""
        name = (self.plural if lead else None) or self.name
        array = numeric_array(name, value)
        if self.is_control and array.shape == (*lead, 1):
            array = array[..., 0]
        if array.shape != lead + self.shape:
            if not ((self.is_control or self.is_text) and array.ndim == 0 == len(self.shape)):
                rule = self._shape_rule(lead)
                if lead and array.ndim == 0:
                    rule = f"must have a row for each step, so shape {lead + self.shape}"
                raise ValueError(f"{name} has shape {array.shape}, but {rule}")
            array = np.broadcast_to(array, lead)
        if array.dtype == self.dtype:
            return array
        if _holds_every_value(self.dtype, array.dtype):
            return array.astype(self.dtype)
        with np.errstate(all="ignore"):
            result = _cast(array, self.dtype)
            changed = self._changed(array, result)
        if mask is not None:
            changed[~mask] = False
        if changed.any():
            raise ValueError(
                f"{name} has the {array.dtype} value {array[changed][0]}, which a cast to "
                f"the stored {self.dtype} would change{self._advice()}"
            )
        return result

    def _advice(self) -> str:
        if self.is_control or self.name == "reward":
            return ""
        advice = "; `dtypes` can choose a wider one before the first add"
        if self.dtype.kind == "f" and not (self.may_round and self.largest_rounded == math.inf):
            advice += f", or name {self.dtype} to have values rounded"
        return advice

    def _changed(self, array: NDArray[Any], result: NDArray[Any]) -> NDArray[np.bool_]:
        if self.may_round and array.dtype.kind != "c":
            is_large = np.asarray(np.abs(result) >= self.largest_rounded)  # Infinity always is.
            if not np.count_nonzero(is_large):
                return is_large
            changed = np.isinf(result) != np.isinf(array)
            return np.asarray(changed | (is_large & (_cast(result, array.dtype) != array)))
        back = _cast(result, array.dtype)
        changed = (back != array) & ((back == back) | (array == array))  # NaN may stay NaN.
        # A wrap between signed and unsigned, or past the range, can survive the round trip.
        changed |= (result.real < 0) != (array.real < 0)
        if array.dtype.kind in "iu" and self.dtype.kind in "fc":
            changed |= result.real.astype(np.longdouble) >= float(np.iinfo(array.dtype).max + 1)
        return np.asarray(changed)

    def _shape_rule(self, lead: Shape) -> str:
        if self.is_control:
            return (
                f"must have shape {lead}"
                if lead
                else "must be a single value: add_batch takes a row for each environment"
            )
        rule = f"at the first add it was {self.shape}"
        return f"{rule}, so it must have {lead + self.shape}" if lead else rule

    def unfit_output(self, value: Any, lead: Shape) -> Exception:
        """The error for a `value` in `out=` that cannot take this slot's result."""
        name = f"out.{self.name}"
        if not isinstance(value, np.ndarray):
            return TypeError(f"{name} must be a NumPy array, but is a {type(value).__name__}")
        if (value.dtype, value.shape) == (self.dtype, lead + self.shape):
            return ValueError(f"{name} must be writable and C-contiguous")
        return ValueError(
            f"{name} is {value.dtype} of shape {value.shape}, but the result is {self.dtype} of "
            f"shape {lead + self.shape}"
        )


def control(name: str, dtype: type, plural: str | None = None) -> Slot:
    return Slot(name, np.dtype(dtype), is_control=True, plural=plural)


def batch_length(name: str, value: Any) -> int:
    try:
        count = len(value)
    except TypeError:
        raise ValueError(f"{name} must have a row per step, but is a single value") from None
    if count > _core.MAX_STEPS_PER_CALL:
        raise ValueError(
            f"{name} has {count:,} rows, but one call adds at most {_core.MAX_STEPS_PER_CALL:,} "
            "steps: add them in parts"
        )
    return count


def per_id(slot: Slot, value: Any, ids: Shape) -> NDArray[Any]:
    """A row for each of the ids, from values shaped like them or from one value for all."""
    array = numeric_array(slot.name, value)
    if array.shape == slot.shape != ids + slot.shape:
        array = np.broadcast_to(array, ids + slot.shape)
    return slot.convert(array, ids).reshape(math.prod(ids), *slot.shape)
