"""What `batches()` draws from a buffer: samples without end, or epochs."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastframes._replay import _core
from fastframes._replay.reading.delivery import Delivery, Parcel
from fastframes._replay.reading.read import BOUNDARIES, Read, Rows, start_read
from fastframes._replay.schema.content import Content
from fastframes._replay.schema.texts import Table


def mixed_seed(*numbers: int) -> int:
    """A seed whose draws are unrelated to those of any other numbers."""
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0])


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Order:
    """The checked arguments of `batches()`. What can change meanwhile is a function."""

    content: Callable[[], Content]
    read: Callable[[], Read]
    batch_size: int
    length: int
    boundary: int
    decodes_ahead: bool
    delivery: Delivery
    rank: int
    world_size: int
    seed: int | None
    names: NDArray[np.int64] | None


class _Source:
    _feed: _core.Feed

    def __init__(self, order: Order) -> None:
        self._order = order

    @functools.cached_property
    def _seed(self) -> int:
        seed = self._order.seed
        return self._order.content().core.draw_seed() if seed is None else seed

    def _start(self, rows: Rows, frozen: _core.Frozen | None, table: Table | None) -> Parcel:
        order = self._order
        to = order.names, order.delivery, self._feed
        return start_read(order.content(), order.read(), rows, *to, frozen, table)


class Samples(_Source):
    @functools.cached_property
    def _feed(self) -> _core.Feed:  # type: ignore[override]
        order = self._order
        seed = mixed_seed(self._seed, order.rank) if order.world_size > 1 else order.seed
        return _core.Feed(order.decodes_ahead, seed)

    def draw(self) -> Parcel:
        return self._start(self._order.batch_size, None, self._order.content().schema.table())

    def has_ended(self) -> bool:
        return False

    def take_back(self, parcel: Parcel) -> bool:
        return False


class Epochs(_Source):
    """An epoch reads a frozen copy of the buffer, which shares the buffer's frames."""

    def __init__(self, order: Order, count: int) -> None:
        super().__init__(order)
        self._feed = _core.Feed(order.decodes_ahead, None)
        self._count, self._begun = count, 0
        self._frozen: _core.Frozen
        self._table: Table | None = None
        self._ids = np.empty(0, np.int64)  # this rank's, shuffled, that are still to draw
        self._batches_left = 0
        self._openers: dict[Parcel, tuple[int, _core.Frozen]] = {}  # first batches, drawn ahead

    def draw(self) -> Parcel | None:
        if self.has_ended():
            return None
        is_opener = self._batches_left == 0
        frozen, ids, left = (
            self._open() if is_opener else (self._frozen, self._ids, self._batches_left)
        )
        # A rank with a row less than the others saves one for its last batch, if it has to.
        rows = min(self._order.batch_size, len(ids) - (left - 1))
        parcel = self._start(ids[:rows], frozen, self._table)
        if is_opener:
            if self._begun:
                self._openers[parcel] = self._begun, frozen
            self._begun += 1
        self._frozen, self._ids, self._batches_left = frozen, ids[rows:], left - 1
        return parcel

    def has_ended(self) -> bool:
        return self._batches_left == 0 and self._begun == self._count

    def take_back(self, parcel: Parcel) -> bool:
        """An epoch starts when its first batch is asked for, and not when that was drawn."""
        epoch, frozen = self._openers.pop(parcel, (0, None))
        if frozen is None or frozen.is_current():
            return False
        self._begun, self._batches_left = epoch, 0
        self._openers.clear()
        return True

    def _open(self) -> tuple[_core.Frozen, NDArray[np.int64], int]:
        order = self._order
        length, boundary = order.length, order.boundary
        self._table = order.content().schema.table()
        frozen = order.content().core.freeze()
        ids = frozen.starts(length or 1, boundary)
        if not ids.size:
            unit = "stream" if BOUNDARIES[boundary] == "cross" else "episode"
            raise ValueError(
                f"length is {length}, but no {unit} in the buffer has that many steps"
                if length
                else "the buffer is empty: add to it first"
            )
        batches = -(-ids.size // (order.batch_size * order.world_size))
        if ids.size // order.world_size < batches:
            raise ValueError(
                f"an epoch of {ids.size} rows cannot give each of {order.world_size} ranks "
                f"{batches} batches with a row in each: use fewer ranks or a larger batch_size"
            )
        np.random.default_rng([self._seed, self._begun]).shuffle(ids)
        return frozen, np.ascontiguousarray(ids[order.rank :: order.world_size]), batches
