"""What `batches()` draws: samples without end, epochs, or the ids that a sampler gives."""

import dataclasses
import functools
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fastframes._replay import _core
from fastframes._replay.reading.delivery import Delivery, Parcel
from fastframes._replay.reading.read import BOUNDARIES, Ids, Read, Rows, start_read
from fastframes._replay.reading.resuming import Place
from fastframes._replay.schema.content import Content
from fastframes._replay.schema.texts import Table
from fastframes._support.arguments import INT64_MAX

_ENDED = object()


def mixed_seed(*numbers: int) -> int:
    """A seed whose draws are unrelated to those of any other numbers."""
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0])


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Order:
    """The checked arguments of `batches()`. What can change meanwhile is a function."""

    read: Callable[[], Read]
    start: Callable[[Read, Rows, Delivery, _core.Feed], Parcel]
    generator: Callable[[], _core.Core | _core.Mixer]  # that draws unless there is a seed
    batch_size: int  # 0 with a sampler
    prefetch: int
    delivery: Delivery
    rank: int
    world_size: int
    seed: int | None

    def arguments(self) -> dict[str, Any]:
        """Those that decide the batches, by the names that `batches` has for them."""
        return {name: getattr(self, name) for name in ("batch_size", "seed", "world_size", "rank")}


class _Source:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._feed = _core.Feed(order.prefetch > 0)

    @functools.cached_property
    def _seed(self) -> int:
        seed = self._order.seed
        return self._order.generator().draw_seed() if seed is None else seed

    def take_back(self, parcel: Parcel) -> bool:
        return False


class Samples(_Source):
    def draw(self, is_due: bool) -> Parcel:
        order, feed = self._order, self._seeded_feed()
        parcel = order.start(order.read(), order.batch_size, order.delivery, feed)
        parcel.place = Place(feed.drawn_from())
        return parcel

    def has_ended(self) -> bool:
        return False

    def place(self) -> Place:
        state = self._seeded_feed().random_state()
        return Place(self._order.generator().random_state() if state is None else state)

    def go_to(self, place: Place) -> None:
        """From now on it has a generator of its own, so that no other draws can come between."""
        self._feed.seed(place.seed)

    def _seeded_feed(self) -> _core.Feed:
        order, feed = self._order, self._feed
        if (order.world_size > 1 or order.seed is not None) and feed.random_state() is None:
            feed.seed(mixed_seed(self._seed, order.rank) if order.world_size > 1 else self._seed)
        return feed


@dataclasses.dataclass(frozen=True, slots=True)
class _Epoch:
    """It reads a frozen copy of the buffer, which shares the buffer's frames."""

    number: int
    frozen: _core.Frozen
    table: Table | None
    held: tuple[int, int]  # the range of the ids that it was made from
    ids: Ids  # this rank's, shuffled
    batches: int
    check: int
    window_seed: int


class Epochs(_Source):
    def __init__(
        self, order: Order, count: int, content: Callable[[], Content], names: Ids | None
    ) -> None:
        super().__init__(order)
        self._count, self._content, self._names = count, content, names
        self._number = self._batch = 0  # of the next draw
        self._epoch: _Epoch | None = None  # unless that opens one
        self._openers: dict[Parcel, _Epoch] = {}  # first batches, drawn ahead

    def draw(self, is_due: bool) -> Parcel | None:
        if self.has_ended():
            return None
        order, batch = self._order, self._batch
        epoch = self._epoch or self._open(self._seed, self._number)
        # A rank with a row less than the others saves one for its last batch, if it has to.
        start, end = (
            min(number * order.batch_size, len(epoch.ids) - (epoch.batches - number))
            for number in (batch, batch + 1)
        )
        self._feed.seed((epoch.window_seed + batch) % 2**64)
        to = self._names, order.delivery, self._feed, epoch.frozen, epoch.table
        parcel = start_read(self._content(), order.read(), epoch.ids[start:end], *to)
        parcel.place = self.place()
        if batch == 0 and not is_due:
            self._openers[parcel] = epoch
        self._batch = (batch + 1) % epoch.batches
        self._number, self._epoch = (
            (epoch.number, epoch) if self._batch else (epoch.number + 1, None)
        )
        return parcel

    def has_ended(self) -> bool:
        return self._number >= self._count

    def take_back(self, parcel: Parcel) -> bool:
        """An epoch starts when its first batch is asked for, and not when that was drawn."""
        epoch = self._openers.pop(parcel, None)
        if epoch is None or epoch.frozen.is_current():
            return False
        self.go_to(parcel.place)
        return True

    def place(self) -> Place:
        if epoch := self._epoch:
            return Place(self._seed, epoch.number, self._batch, *epoch.held, epoch.check)
        return Place(self._seed, self._number)

    def go_to(self, place: Place) -> None:
        epoch = self._open(place.seed, place.epoch, place.end) if place.batch else None
        if epoch and (epoch.check != place.check or place.batch >= epoch.batches):
            raise ValueError(
                "the state is of an epoch with other rows or another order: the data's episodes "
                "differ, or NumPy's shuffle has changed"
            )
        self._seed, self._number, self._batch = place.seed, place.epoch, place.batch
        self._epoch = epoch
        self._openers.clear()

    def _open(self, seed: int, number: int, end: int = INT64_MAX) -> _Epoch:
        """Rows from `end` on came after the epoch began."""
        order, read, (schema, core) = self._order, self._order.read(), self._content()
        table, frozen = schema.table(), core.freeze()
        first, end = frozen.id_range()[0], min(end, frozen.id_range()[1])
        ids = frozen.starts(read.length or 1, read.boundary, end)
        if not ids.size:
            unit = "stream" if BOUNDARIES[read.boundary] == "cross" else "episode"
            raise ValueError(
                f"length is {read.length}, but no {unit} in the buffer has that many steps"
                if read.length
                else "the buffer is empty: add to it first"
            )
        if isinstance(read.among, _core.Among):
            ids = ids[np.isin(ids, read.among.ids())]
            if not ids.size:
                raise ValueError(
                    "nothing can be drawn: each id in among has left the buffer"
                    + f" or starts no sequence of {read.length} steps" * (read.length > 0)
                )
        batches = -(-ids.size // (order.batch_size * order.world_size))
        if ids.size // order.world_size < batches:
            raise ValueError(
                f"an epoch of {ids.size} rows cannot give each of {order.world_size} ranks "
                f"{batches} batches with a row in each: use fewer ranks or a larger batch_size"
            )
        np.random.default_rng([seed, number]).shuffle(ids)
        own = np.ascontiguousarray(ids[order.rank :: order.world_size])
        windows = mixed_seed(seed, number, order.rank, 1)
        return _Epoch(
            number, frozen, table, (first, end), own, batches, zlib.crc32(own.data), windows
        )


class Listed(_Source):
    """The batches whose ids a sampler gives. What goes wrong with one is raised at its turn."""

    def __init__(self, order: Order, sampler: Iterable[Any], places: Callable[[Any], Ids]) -> None:
        super().__init__(order)
        self._sampler, self._places = sampler, places
        self._items: Iterator[Any] | None = None
        self._batch = self._check = 0
        self._waiting: list[Any] = []  # an item that could not be read ahead of its turn
        self._error: Exception | None = None  # that the sampler raised
        self._has_ended = False

    def draw(self, is_due: bool) -> Parcel | None:
        if not self._waiting and not self._take():
            if is_due and self._error:
                error, self._error = self._error, None
                raise error
            return None
        order = self._order
        try:
            read, ids = order.read(), self._places(self._waiting[0])
            if read.transform:
                self._feed.seed((mixed_seed(self._seed, 2) + self._batch) % 2**64)
            parcel = order.start(read, ids, order.delivery, self._feed)
        except Exception:
            if not is_due:
                return None
            self._pass(0)
            raise
        parcel.place = self.place()
        self._pass(zlib.crc32(ids.tobytes()))
        return parcel

    def has_ended(self) -> bool:
        return self._has_ended

    def place(self) -> Place:
        seed = self._seed if self._order.read().transform else 0
        return Place(seed, batch=self._batch, check=self._check)

    def go_to(self, place: Place) -> None:
        """A list is entered at its place. Any other sampler has to be run up to it."""
        sampler, last = self._sampler, min(max(place.batch - 1, 0), INT64_MAX)
        if self._items is sampler:
            raise ValueError("this sampler has been read from, so load the state before any batch")
        if isinstance(sampler, Sequence | np.ndarray):
            items: Iterator[Any] = map(sampler.__getitem__, range(last, len(sampler)))
        else:
            items = itertools.islice(sampler, last, None)
        if place.batch:
            item = next(items, _ENDED)
            if item is _ENDED or place.check not in (0, zlib.crc32(self._places(item).tobytes())):
                raise ValueError(
                    f"the state is of another sampler: its batch number {last} had other ids. A "
                    "sampler must start again from its beginning, in the same order"
                )
        self._seed, self._batch, self._check = place.seed, place.batch, place.check
        self._items, self._waiting, self._error, self._has_ended = items, [], None, False

    def _take(self) -> bool:
        if self._has_ended or self._error:
            return False
        try:
            if self._items is None:
                self._items = iter(self._sampler)
            item = next(self._items, _ENDED)
        except Exception as error:
            self._error = error
            return False
        self._has_ended = item is _ENDED
        self._waiting = [] if self._has_ended else [item]
        return not self._has_ended

    def _pass(self, check: int) -> None:
        self._batch, self._check, self._waiting = self._batch + 1, check, []
