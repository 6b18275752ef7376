"""`Transform`, and how one is fitted to an image."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastframes._images import ImageAxes, axes_in_batch
from fastframes._replay import _core
from fastframes._replay.schema.slots import Slot, numeric_array
from fastframes._support import bfloat16, tensors
from fastframes._support.arguments import integer

FLOAT_TYPES = ("float32", "float16", bfloat16.NAME)
_MAX_SHIFT = 1 << 20
_MAX_CHANNELS = 1 << 16  # that can have a mean each


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Transform:
    """The form in which images leave the decoder: cropped, shifted, channels first, as floats.

    Pass it as `transform` to any read but `episode`. It applies to every image of `obs` and
    `next_obs`. A dict from names or paths, as in `fields`, to a `Transform` applies to just those.

    In one row of a batch, all images of one size in `obs` share a window, across a stack, a history
    and a sequence. `next_obs` draws its own. The generator that draws the ids draws the windows.

    An array that a dict names is an image if it has two axes or more, also in `extras`. With both
    `crop` and `shift`, the window may reach `shift` pixels past the edge. A seed gives the same ids
    with and without a transform. Floats equal NumPy's in every bit, so in float16 values that are
    too large become infinite. The padding of a sequence is transformed as a black image.

    Args:
        crop: The window's `(height, width)`, or one number for both.
        shift: Moves the image by up to this many pixels each way, and repeats its edge.
        random: False takes the centre, as torchvision rounds it, and shifts nothing.
        channels_first: Turns `(..., H, W, C)` into `(..., C, H, W)`.
        dtype: float32, float16 or bfloat16. A uint8 value becomes `(x / 255 - mean) / std`, and any
            other `(x - mean) / std`. That is worked out in float32, and then rounded.
        mean: One number, or one for each channel. It needs a `dtype`.
        std: The same, above zero.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: An argument is out of range.

    Example:
        >>> import numpy as np
        >>> from fastframes import ReplayBuffer, Transform
        >>> buffer, frames = ReplayBuffer(100), np.zeros((11, 84, 84, 3), np.uint8)
        >>> ids = buffer.add_episode(frames, np.arange(10), np.zeros(10), terminated=True)
        >>> transform = Transform(shift=4, channels_first=True, dtype="float32", mean=0.5)
        >>> buffer.sample(32, transform=transform).obs.shape
        (32, 3, 84, 84)
    """

    __module__ = "fastframes"

    crop: tuple[int, int] | None
    shift: int
    random: bool
    channels_first: bool
    dtype: str | None
    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None

    def __init__(
        self,
        *,
        crop: int | tuple[int, int] | None = None,
        shift: int = 0,
        random: bool = True,
        channels_first: bool = False,
        dtype: DTypeLike | Any = None,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
    ) -> None:
        vars(self).update(
            crop=_sides(crop),
            shift=integer("shift", shift, 0, _MAX_SHIFT),
            random=_flag("random", random),
            channels_first=_flag("channels_first", channels_first),
            dtype=_float_type(dtype),
            mean=_numbers("mean", mean),
            std=_numbers("std", std),
        )
        if self.std and min(self.std) <= 0:
            raise ValueError(f"std must be above zero, but has {min(self.std)}")
        if self.dtype is None and (self.mean or self.std):
            name = "mean" if self.mean else "std"
            raise ValueError(f'{name} makes floats, so it needs a dtype, such as dtype="float32"')

    def __call__(self, image: Any) -> Any:
        """What a read gives with `random=False`, so that an actor sees what training saw.

        Args:
            image: An image, or a stack or a batch of them, as an array, `LazyFrames` or a tensor.

        Returns:
            A new array or, for a tensor, a tensor on the same device.

        Raises:
            ValueError: It is no image, its axes can be read in two ways, or it does not fit.

        Example:
            >>> transform(frames[0]).shape
            (3, 84, 84)
        """
        if isinstance(image, tuple) or hasattr(image, "keys"):
            kind = type(image).__name__
            raise TypeError(f"a Transform takes one array, but got a {kind}: call it on each image")
        is_bfloat16 = bfloat16.is_type_of(image)
        array = bfloat16.bits_of(image) if is_bfloat16 else numeric_array("the image", image)
        axes = axes_in_batch(array.shape)
        lead = axes.height if axes.channels is None else min(axes.height, axes.channels)
        slot = Slot("the image", array.dtype, array.shape[lead:], is_bfloat16=is_bfloat16)
        recipe, made = fit(dataclasses.replace(self, random=False), slot, axes.without(lead))
        result: Any = np.empty(array.shape[:lead] + made.shape, made.dtype)
        _core.transform_array(recipe, np.ascontiguousarray(array), result)
        if made.is_bfloat16:
            result = bfloat16.from_bits(result)
        return tensors.to_device(result, image.device) if tensors.is_tensor(image) else result

    def __repr__(self) -> str:
        plain = vars(Transform())
        given = (f"{name}={value!r}" for name, value in vars(self).items() if value != plain[name])
        return f"Transform({', '.join(given)})"


class Recipe(NamedTuple):
    """A transform of one field, as the core takes it: see `Transform` in codec/transform.hpp."""

    images: int
    height: int
    width: int
    channels: int
    item_size: int
    kind: str
    is_swapped: bool
    crop_height: int
    crop_width: int
    shift: int
    is_random: bool
    channels_first: bool
    float_type: int | None  # a place in FLOAT_TYPES
    means: tuple[float, ...]
    deviations: tuple[float, ...]
    channel_step: int

    @property
    def changes_nothing(self) -> bool:
        is_whole = (self.crop_height, self.crop_width) == (self.height, self.width)
        return is_whole and not (self.shift or self.channels_first) and self.float_type is None


def fit(transform: Transform, slot: Slot, axes: ImageAxes) -> tuple[Recipe, Slot]:
    """The recipe for the image in `slot`, and the slot of the result."""
    before, (height, width), after = _parts(slot.shape, axes)
    crop = transform.crop or (height, width)
    if crop[0] > height or crop[1] > width:
        raise ValueError(f"crop is {crop}, but {slot.name} is only {height} by {width} pixels")
    if transform.dtype and (slot.dtype.kind == "c" or slot.dtype.itemsize > 8):
        raise ValueError(f"dtype is {transform.dtype}, but {slot.name} is {slot.dtype}")
    means, deviations = _by_channel(transform, slot, axes)
    shift = transform.shift if transform.random else 0
    recipe = Recipe(
        *(math.prod(before), height, width, math.prod(after)),
        item_size=slot.dtype.itemsize,
        kind="B" if slot.is_bfloat16 else slot.dtype.kind,
        is_swapped=not slot.dtype.isnative,
        crop_height=crop[0],
        crop_width=crop[1],
        shift=shift,
        is_random=transform.random and (shift > 0 or crop != (height, width)),
        channels_first=transform.channels_first and bool(after),
        float_type=FLOAT_TYPES.index(transform.dtype) if transform.dtype else None,
        means=means,
        deviations=deviations,
        channel_step=math.prod(after[1:]),
    )
    shape = (*before, *after, *crop) if transform.channels_first else (*before, *crop, *after)
    made = dataclasses.replace(slot, shape=shape)
    if transform.dtype:
        is_bfloat16 = transform.dtype == bfloat16.NAME
        dtype = np.dtype(np.uint16 if is_bfloat16 else transform.dtype)
        made = dataclasses.replace(made, dtype=dtype, is_bfloat16=is_bfloat16)
    return recipe, made


def broadcastable(
    values: tuple[float, ...], transform: Transform, slot: Slot, axes: ImageAxes
) -> NDArray[np.float32]:
    """A number for each channel, in a shape that suits the result for the image in `slot`."""
    after = _parts(slot.shape, axes)[2]
    if len(values) == 1:
        return np.array(values, np.float32)
    later = len(after) - 1 + 2 * transform.channels_first if after else 2
    return np.array(values, np.float32).reshape(-1, *[1] * later)


def _parts(shape: tuple[int, ...], axes: ImageAxes) -> tuple[tuple[int, ...], ...]:
    return shape[: axes.height], shape[axes.height : axes.width + 1], shape[axes.width + 1 :]


def _by_channel(transform: Transform, slot: Slot, axes: ImageAxes) -> list[tuple[float, ...]]:
    """The means and the deviations, as many of both."""
    channels = 1 if axes.channels is None else slot.shape[axes.channels]
    both = {"mean": transform.mean or (0.0,), "std": transform.std or (1.0,)}
    for name, values in both.items():
        if len(values) not in (1, channels):
            raise ValueError(
                f"{name} has {len(values)} values, but {slot.name} has the shape {slot.shape}, "
                f"with {channels} channel{'s' * (channels > 1)}"
            )
    count = max(map(len, both.values()))
    return [values * (count // len(values)) for values in both.values()]


def _sides(crop: Any) -> tuple[int, int] | None:
    if crop is None:
        return None
    if isinstance(crop, np.ndarray) and crop.size <= 2:
        crop = crop.tolist()
    sides = crop if isinstance(crop, tuple | list) else (crop, crop)
    if len(sides) != 2:
        raise ValueError(f"crop must be (height, width), but has {len(sides)} values")
    return integer("crop", sides[0]), integer("crop", sides[1])


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, but is {value!r}")
    return bool(value)


def _float_type(dtype: Any) -> str | None:
    """It may be a name, or a type of NumPy, PyTorch or JAX."""
    if dtype is None:
        return None
    name = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    name = {"f4": "float32", "f2": "float16"}.get(name, name)
    if name not in FLOAT_TYPES:
        raise ValueError(
            f"dtype must be float32, float16 or bfloat16, or None to keep the stored one, but is "
            f"{dtype!r}"
        )
    return name


def _numbers(name: str, value: Any) -> tuple[float, ...] | None:
    if value is None:
        return None
    array = numeric_array(name, value)
    is_list = 0 < array.size == max(array.shape, default=1) <= _MAX_CHANNELS
    if not is_list or array.dtype.kind in "bc":
        raise ValueError(
            f"{name} must be one number or one for each channel, but is {array.dtype} of shape "
            f"{array.shape}"
        )
    with np.errstate(over="ignore"):
        single = array.astype(np.float32).ravel()
    if not np.isfinite(single).all():
        raise ValueError(f"{name} must be finite in float32, but is {value!r}")
    return tuple([float(str(number)) for number in single])  # the shortest that give these bits
