"""The iterator of `batches()`, which keeps a few batches drawn ahead of its caller."""

import collections
import contextlib
import threading
from typing import Any, Protocol

from fastframes._replay.batch import Batch
from fastframes._replay.delivery import Parcel
from fastframes._warnings import warn

MAX_PREFETCH = 1024


class Source(Protocol):
    def draw(self) -> Parcel | None:
        """Draw a batch and start its decoding. None is the end. A failed draw changes nothing."""

    def take_back(self, parcel: Parcel) -> bool:
        """Whether this parcel, whose turn has come, and all after it are to be drawn again."""


class Batches:
    """Batches that are decoded while the caller works. Dropping it stops its threads."""

    __slots__ = ("__weakref__", "_ahead", "_lock", "_prefetch", "_source")

    def __init__(self, source: Source, prefetch: int) -> None:
        self._source: Source | None = source
        self._prefetch = prefetch
        self._ahead: collections.deque[Parcel] = collections.deque()
        self._lock = threading.Lock()

    def __iter__(self) -> "Batches":
        if self._source is None:
            warn("these batches are used up: call batches() again, or give it more epochs")
        return self

    def __next__(self) -> Batch[Any]:
        with self._lock:
            if self._source and self._draw_ahead(self._source):
                batch = self._ahead.popleft().open()
                if self._ahead:
                    with contextlib.suppress(Exception):  # Its own turn will raise it.
                        self._ahead[0].hurry()
                return batch
        self.close()
        raise StopIteration

    def close(self) -> None:
        """End it now, as dropping it does."""
        with self._lock:
            self._source = None
            self._ahead.clear()

    def __reduce__(self) -> Any:
        raise TypeError(
            "an iterator of batches cannot be copied or pickled: call batches() where it is needed"
        )

    def _draw_ahead(self, source: Source) -> bool:
        """Returns whether there is a batch to give."""
        ahead = self._ahead
        if ahead and source.take_back(ahead[0]):
            ahead.clear()
        try:
            while len(ahead) <= self._prefetch and (parcel := source.draw()):
                ahead.append(parcel)
        except (ValueError, MemoryError):
            if not ahead:  # If not, those come first, and then it is tried again.
                raise
        return bool(ahead)
