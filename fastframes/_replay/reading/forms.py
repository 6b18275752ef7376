"""Which of a read's arrays are transformed, and how: `transform=`."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastframes._images import ImageAxes, image_axes
from fastframes._replay.batch.batch import Name
from fastframes._replay.reading.field_names import checked_name, path_of
from fastframes._replay.reading.transform import Recipe, Transform, broadcastable, fit
from fastframes._replay.schema.slots import Slot
from fastframes._support import bfloat16, trees

Transforms = Transform | Mapping[Any, Transform] | None
TransformList = Transform | tuple[tuple[Name, Transform], ...] | None  # which can be hashed


def transform_list(transform: Any) -> TransformList:
    if transform is None or isinstance(transform, Transform):
        return transform
    if isinstance(transform, Mapping) and all(isinstance(t, Transform) for t in transform.values()):
        return tuple([(checked_name("transform", n), t) for n, t in transform.items()]) or None
    raise TypeError(
        f"transform must be a fastframes.Transform, or a dict from names to such, but is "
        f"{transform!r}"
    )


class Floats(NamedTuple):
    """What is left to do, on a device, to an array that was sent as it is stored."""

    slot: Slot  # as it is sent
    mean: NDArray[np.float32] | None
    std: NDArray[np.float32] | None
    dtype: str


class Form(NamedTuple):
    slot: Slot  # of the result
    recipe: Recipe | None  # None if the bytes stay as they are
    floats: Floats | None


def _axes_of(slot: Slot, is_named: bool) -> ImageAxes | None:
    if slot.is_text:
        return None
    dtype = np.dtype(np.float16) if slot.is_bfloat16 else slot.dtype
    return image_axes(slot.shape, dtype, is_declared=is_named)


def choose(
    transform: TransformList,
    slots: Sequence[Slot],
    find: Callable[[Name], Any],
    by_default: list[Name],
) -> dict[int, tuple[Transform, ImageAxes]]:
    """The transform of each image that has one, by its place among `slots`.

    `find` gives the place, or the tree of places, that a name stands for. A lone `Transform` is for
    the images under the names `by_default`.
    """
    is_named = not isinstance(transform, Transform)
    pairs = [(n, transform) for n in by_default] if isinstance(transform, Transform) else transform
    paths = [path_of(name) for name, _ in pairs or ()]
    chosen: dict[int, tuple[Transform, ImageAxes]] = {}
    for name, each in sorted(pairs or (), key=lambda pair: len(path_of(pair[0]))):
        if paths.count(path_of(name)) > 1:
            raise ValueError(f"transform names {name!r} twice")
        images = _images(name, find(name), slots, is_named)
        chosen |= {place: (each, axes) for place, axes in images.items()}  # The longest path wins.
    return chosen


def _images(name: Name, node: Any, slots: Sequence[Slot], is_named: bool) -> dict[int, ImageAxes]:
    is_leaf = is_named and type(node) is int
    places = trees.leaves(node)
    images = {place: axes for place in places if (axes := _axes_of(slots[place], is_leaf))}
    if images:
        return images
    held = ", ".join(
        f"{slots[p].name} is {slots[p].type_name}{list(slots[p].shape)}" for p in places
    )
    what = (
        f"transform names {name!r}, which"
        if is_named
        else f"transform is given, but {name or 'a step'}"
    )
    message = f"{what} {'is' if is_leaf else 'has'} no image: {held or 'it is empty'}"
    for place, rest in zip(places, trees.paths(node), strict=True):
        if _axes_of(slots[place], is_named=True):
            path = (*path_of(name), *rest)
            key = path[0] if len(path) == 1 else path
            message += (
                f". {slots[place].name} may as well be a table. If it is an image, name it, as in "
                f"transform={{{key!r}: Transform(...)}}"
            )
            break
    raise ValueError(message)


def form_of(transform: Transform, slot: Slot, axes: ImageAxes, leaves_floats: bool) -> Form:
    """With `leaves_floats`, the core only cuts and moves the pixels."""
    recipe, made = fit(transform, slot, axes)
    floats = None
    if leaves_floats and transform.dtype:
        mean, std = (
            values and broadcastable(values, transform, slot, axes)
            for values in (transform.mean, transform.std)
        )
        dtype = transform.dtype
        recipe, made = fit(
            dataclasses.replace(transform, dtype=None, mean=None, std=None), slot, axes
        )
        floats = Floats(made, mean, std, dtype)  # type: ignore[arg-type]
    elif made.is_bfloat16:
        bfloat16.from_bits(np.empty(0, np.uint16))  # It raises now if no library has the type.
    return Form(made, None if recipe.changes_nothing else recipe, floats)
