"""How every source describes its episodes."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastframes._extras import require

Array = NDArray[Any]
# What a source may declare a column to be. `resize` blends the pixels of a "picture", takes the
# nearest pixel of "depth" and of a "label", and leaves "no image" alone unless its key is named.
Content = Literal["picture", "depth", "label", "no image"]


@dataclasses.dataclass
class Column:
    """The rows of one array of an episode. Making a column reads none of them."""

    length: int | None  # None for a video, whose length is known only at its end.
    # Gives the next so many rows, or fewer at the end: an array, or a list for `decode`.
    read: Callable[[int], Any]
    # Turns rows, such as JPEG files, into pictures. Several threads call it at once.
    decode: Callable[[Sequence[Any]], Iterator[Array]] | None = None
    # Only if the source declares it. Otherwise `resize` goes by the dtype, the shape and the key.
    content: Content | None = None
    is_single: bool = False  # The source has one value for the episode, which every row repeats.
    may_hold_files: bool = False  # If its first row is an image file, all are decoded.


@dataclasses.dataclass
class Columns:
    """An open episode. Each field is a column, a nest of dicts and tuples of them, or None.

    A column has a row for each step, or one more for the reset, which comes first. That row of
    `obs` is the first observation, and that of any other field is dropped.
    """

    obs: Any
    action: Any = None
    reward: Column | None = None
    extras: dict[str, Any] = dataclasses.field(default_factory=dict)
    # These three are `outcomes.with_outcomes`'s to fill. Each has a value for each step, and a
    # bool is that of the last step. A last step that is not terminated is truncated.
    terminated: Array | bool = False
    truncated: Array | bool = False
    discount: Array | None = None
    next_obs: Any = None  # Only if the source stores it apart from `obs`.
    has_reset_row: tuple[str, ...] = ()  # The names of the fields that have it.
    always_kept: tuple[str, ...] = ()  # The extras that `keys` can't drop.

    @property
    def lacks_final_obs(self) -> bool:
        return not self.next_obs and "obs" not in self.has_reset_row


@dataclasses.dataclass
class Episode:
    name: str  # For errors.
    steps: int
    # Files that it opens are closed through the stack.
    open: Callable[[contextlib.ExitStack], Columns]


def library(module: str) -> ModuleType:
    return require(module, "convert", "Converting this source")


def sliced(length: int, rows: Callable[[int, int], Any], first: int = 0) -> Column:
    """A column of `length` rows from `first` on, where `rows(start, stop)` reads any of them."""
    position, end = first, first + length

    def read(count: int) -> Any:
        nonlocal position
        start, position = position, min(position + count, end)
        return rows(start, position)

    return Column(length, read)


def in_memory(array: Array) -> Column:
    return sliced(len(array), lambda start, stop: array[start:stop])


def repeated(value: Any, length: int) -> Column:
    """A number or a text that a source has once for a whole episode, as a column."""
    if isinstance(value, str):
        value = np.array(value, object)
    return dataclasses.replace(in_memory(np.broadcast_to(value, length)), is_single=True)


def single(column: Column, length: int) -> Column:
    """Like `repeated`, for the one row of `column`."""
    row = functools.cache(lambda: np.asarray(column.read(1)))
    rows = sliced(length, lambda start, stop: row().repeat(stop - start, 0))
    return dataclasses.replace(column, length=length, read=rows.read, is_single=True)


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    """Raise what goes wrong in reading as a ValueError that starts with `name`.

    Each library has error classes of its own for a damaged file, so all are caught.
    """
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except KeyError as error:
        raise ValueError(f"{name}: {error} is missing") from error
    except Exception as error:
        raise ValueError(f"{name}: {error}") from error


def filtered(column: Column, is_kept: Array) -> Column:
    """Some of the rows of a column that can only be read in order."""
    if column.length != len(is_kept):
        return column  # It is refused for its length, unless `keys` leaves it out.
    kept = np.flatnonzero(is_kept)

    def rows(start: int, stop: int) -> Any:
        first = kept[start - 1] + 1 if start else 0
        count = kept[stop - 1] + 1 - first if stop > start else 0
        return np.asarray(column.read(int(count)))[kept[start:stop] - first]

    return dataclasses.replace(column, length=len(kept), read=sliced(len(kept), rows).read)
