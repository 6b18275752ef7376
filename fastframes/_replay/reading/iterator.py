"""The iterator of `batches()`, which keeps a few batches drawn ahead of its caller."""

import collections
import contextlib
from typing import Any, Protocol

from fastframes._replay.batch.batch import Batch
from fastframes._replay.reading.delivery import Parcel
from fastframes._replay.reading.resuming import Identity, Place
from fastframes._support.locks import Guard

MAX_PREFETCH = 1024


class Source(Protocol):
    def draw(self, is_due: bool) -> Parcel | None:
        """Draw a batch and start its decoding. A failed draw changes nothing that was drawn before.

        `is_due` says that no other comes before it. Then None is the end.
        """

    def has_ended(self) -> bool:
        """Whether `draw` would give None."""

    def take_back(self, parcel: Parcel) -> bool:
        """Whether this parcel, whose turn has come, and all after it are to be drawn again."""

    def place(self) -> Place:
        """Where the next draw is."""

    def go_to(self, place: Place) -> None:
        """Make that the next draw, or raise and change nothing."""


class Batches:
    """Batches that are decoded while the caller works. Dropping it stops its threads."""

    __slots__ = (
        "__weakref__",
        "_ahead",
        "_guard",
        "_has_given",
        "_identity",
        "_is_looping",
        "_last_place",
        "_prefetch",
        "_source",
    )

    def __init__(self, source: Source, prefetch: int, identity: Identity) -> None:
        self._identity = identity
        self._last_place: Place | None = None  # once it is used up
        self._source: Source | None = source
        self._prefetch = prefetch
        self._ahead: collections.deque[Parcel] = collections.deque()
        self._guard = Guard()
        self._has_given = self._is_looping = False

    def __iter__(self) -> "Batches":
        # A loop can take the last batch without asking for another, as `zip` with a range does.
        is_again = self._is_looping and self._has_given
        if is_again and not self._ahead and (source := self._source) and source.has_ended():
            self._last_place = source.place()
            self.close()
        if self._source is None:
            raise RuntimeError(
                "these batches are used up or closed, so this loop would be empty. Call batches() "
                "again for each loop, or give it more epochs"
            )
        self._is_looping = True
        return self

    def __next__(self) -> Batch[Any]:
        with self._guard.lock:
            ahead, source = self._ahead, self._source
            if source and self._draw_ahead(source, ahead):
                parcel = ahead.popleft()
                try:
                    batch, self._has_given = parcel.open(), True
                except BaseException as error:
                    if not isinstance(error, ValueError):  # Only damage is sure to come again.
                        ahead.appendleft(parcel)
                    raise
                if ahead:
                    with contextlib.suppress(Exception):  # Its own turn will raise it.
                        ahead[0].hurry()
                return batch
            if source:
                with contextlib.suppress(ValueError):  # Without content it has none.
                    self._last_place = source.place()
        self.close()
        raise StopIteration

    def state_dict(self) -> dict[str, Any]:
        """Say where it is, for a checkpoint. Batches that were only drawn ahead do not count.

        Returns:
            A small dict that JSON can hold. Each rank has its own.

        Raises:
            RuntimeError: It was closed before its end.
            ValueError: The buffer has dropped rows of the epoch that is under way.
        """
        with self._guard.lock:
            ahead, source = self._ahead, self._source
            place = (ahead and ahead[0].place) or (source.place() if source else self._last_place)
            if place is None:
                raise RuntimeError("these batches are closed, so they have no state")
            return self._identity.state_at(place)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on with the batch that came next when the state was taken, windows included.

        Batches that were drawn ahead are drawn again, and differ if steps or priorities came
        meanwhile. From here on the iterator has a generator of its own. A sampler that is no list
        or array is run up to its place, and must give the same ids again. Other data is recognised
        only by the ids and a checksum of some rows.

        Args:
            state: What `state_dict` gave for the same data and arguments. Only `prefetch`,
                `device` and `beta` may differ.

        Raises:
            RuntimeError: It is used up or closed.
            ValueError: The state is of other data or arguments. The message says which.
        """
        with self._guard.lock:
            if (source := self._source) is None:
                raise RuntimeError("these batches are used up or closed: call batches() again")
            source.go_to(self._identity.place_in(state))
            self._ahead.clear()
            self._has_given = False

    def close(self) -> None:
        """End it now, as dropping it does. A `next` that is under way still gives its batch."""
        self._source, self._ahead = None, collections.deque()

    def __reduce__(self) -> Any:
        raise TypeError(
            "an iterator of batches cannot be copied or pickled: call batches() where it is needed"
        )

    def _draw_ahead(self, source: Source, ahead: collections.deque[Parcel]) -> bool:
        """Returns whether there is a batch to give."""
        if ahead and source.take_back(ahead[0]):
            ahead.clear()
        try:
            while len(ahead) <= self._prefetch and (parcel := source.draw(not ahead)):
                ahead.append(parcel)
        except (ValueError, MemoryError):
            if not ahead:  # If not, those come first, and then it is tried again.
                raise
        return bool(ahead)
