"""The iterator of `batches()`, which keeps a few batches drawn ahead of its caller."""

import collections
import contextlib
from typing import Any, Protocol

from fastframes._replay.batch.batch import Batch
from fastframes._replay.reading.delivery import Parcel
from fastframes._support.locks import Guard

MAX_PREFETCH = 1024


class Source(Protocol):
    def draw(self) -> Parcel | None:
        """Draw a batch and start its decoding. None is the end. A failed draw changes nothing."""

    def has_ended(self) -> bool:
        """Whether `draw` would give None."""

    def take_back(self, parcel: Parcel) -> bool:
        """Whether this parcel, whose turn has come, and all after it are to be drawn again."""


class Batches:
    """Batches that are decoded while the caller works. Dropping it stops its threads."""

    __slots__ = (
        "__weakref__",
        "_ahead",
        "_guard",
        "_has_given",
        "_is_looping",
        "_prefetch",
        "_source",
    )

    def __init__(self, source: Source, prefetch: int) -> None:
        self._source: Source | None = source
        self._prefetch = prefetch
        self._ahead: collections.deque[Parcel] = collections.deque()
        self._guard = Guard()
        self._has_given = self._is_looping = False

    def __iter__(self) -> "Batches":
        # A loop can take the last batch without asking for another, as `zip` with a range does.
        is_again = self._is_looping and self._has_given
        if is_again and not self._ahead and (source := self._source) and source.has_ended():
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
        self.close()
        raise StopIteration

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
            while len(ahead) <= self._prefetch and (parcel := source.draw()):
                ahead.append(parcel)
        except (ValueError, MemoryError):
            if not ahead:  # If not, those come first, and then it is tried again.
                raise
        return bool(ahead)
