"""Drawing batches from all shards, ahead of their use.

A batch's rows are dealt to the shards by a multinomial draw over their masses, each shard draws its
share, and the rows are shuffled. That is the distribution of one buffer that holds it all. A call
to a shard costs about as much as decoding a batch, so each call, a *round*, is for several batches.
"""

import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastframes import Batch
from fastframes._replay import _core
from fastframes._replay.reading.compressed import BatchDecoder
from fastframes._replay.reading.delivery import Delivery, Parcel
from fastframes._replay.reading.selection import Wanted
from fastframes.distributed._ids import to_global
from fastframes.distributed._link import Call, Link, refresh, try_results
from fastframes.distributed._shard import Part

_RETRY_SECONDS = 0.05


class Request(NamedTuple):
    batch_size: int
    n_step: int
    gamma: float


class _Round(NamedTuple):
    calls: list[Call]
    shares: NDArray[np.float64]  # by call
    counts: NDArray[np.int64]  # by batch, then by call


class _Drawn(NamedTuple):
    """A compressed batch. The arrays have an entry for each shard that was asked."""

    parts: list[Part]
    counts: NDArray[np.int64]
    shards: NDArray[np.int64]
    bases: NDArray[np.int64]
    chances: NDArray[np.float64]  # of being drawn, for a row with a mass of 1


def _make_global(
    batch: Batch,
    masses: NDArray[np.float64],
    drawn: _Drawn,
    rows: NDArray[np.int64],
    beta: float | None,
) -> None:
    """Turn each shard's own ids and masses into the ids and weights of the whole buffer."""
    source = np.empty_like(rows)
    source[rows] = np.repeat(np.arange(len(drawn.counts)), drawn.counts)
    batch.ids[:] = to_global(batch.ids, drawn.shards[source], drawn.bases[source])
    if beta is not None and batch.weight is not None:
        chances = masses * drawn.chances[source]
        batch.weight[:] = (chances.min() / chances) ** beta


class Sampler:
    """Thread safe. It holds at most `prefetch` batches, asked for or arrived."""

    def __init__(
        self,
        links: Sequence[Link],
        prefetch: int,
        threads: int | None,
        seed: int | None,
        seeds_shards: bool = False,
    ) -> None:
        self._seeds_shards = seeds_shards
        self._links, self._prefetch, self._threads = links, prefetch, threads
        self._rng = np.random.default_rng(seed)
        self._decoder = BatchDecoder(threads)
        self._lock = threading.Lock()
        self._request: Request | None = None
        self._rounds: deque[_Round] = deque()
        self._ready: deque[_Drawn] = deque()

    def __reduce__(self) -> tuple[object, ...]:
        return Sampler, (self._links, self._prefetch, self._threads, None)

    def apart(self, seed: int) -> "Sampler":
        """Another, whose draws depend on this seed and on the content alone."""
        return Sampler(self._links, self._prefetch, self._threads, seed, seeds_shards=True)

    def draw_seed(self) -> int:
        with self._lock:
            return int(self._rng.integers(2**63))

    def sample(
        self, request: Request, beta: float | None, wanted: Wanted, out: Batch | None
    ) -> Batch:
        drawn, rows, windows = self._draw(request, wanted)
        batch, masses = self._decoder.decode(drawn.parts, out, rows, wanted, windows)
        _make_global(batch, masses, drawn, rows, beta)
        return batch

    def start(
        self,
        request: Request,
        beta: float | None,
        wanted: Wanted,
        delivery: Delivery,
        feed: _core.Feed,
    ) -> Parcel:
        """Like `sample`, but the frames are left to the feed's threads."""
        drawn, rows, windows = self._draw(request, wanted)
        parcel, masses = self._decoder.start(drawn.parts, rows, wanted, windows, delivery, feed)
        _make_global(parcel.selection.batch(parcel.pending.arrays()), masses, drawn, rows, beta)
        return parcel

    def _draw(self, request: Request, wanted: Wanted) -> tuple[_Drawn, NDArray[np.int64], int]:
        """Also where each row goes, and the seed of the windows."""
        with self._lock:
            drawn, rows = self._next(request), self._rng.permutation(request.batch_size)
            return drawn, rows, int(self._rng.integers(2**63)) if wanted.transform else 0

    def _next(self, request: Request) -> _Drawn:
        # Only a request that is repeated is fetched ahead.
        depth = self._prefetch if request == self._request else 0
        if not depth:
            self._request = request
            self._rounds.clear()
            self._ready.clear()
        deadline = time.monotonic() + self._links[0].timeout
        while not self._ready:
            if self._rounds:
                self._finish(self._rounds.popleft())
            elif time.monotonic() > deadline:
                raise TimeoutError(
                    f"no shard with transitions answered in {self._links[0].timeout:g} s"
                )
            else:
                self._start_afresh(request)
        drawn, size = self._ready.popleft(), max(1, depth // 2)
        while len(self._ready) + sum(len(r.counts) for r in self._rounds) + size <= depth:
            if not self._start(request, size):
                break
        return drawn

    def _start_afresh(self, request: Request) -> None:
        live = refresh(self._links)
        if self._start(request, 1):
            return
        if len(live) < len(self._links):
            time.sleep(_RETRY_SECONDS)
        elif any(link.status.transitions for link in live):
            raise ValueError("every priority is zero, so nothing can be drawn")
        else:
            raise ValueError("the buffer is empty: ingest a packet first")

    def _start(self, request: Request, batches: int) -> bool:
        """Ask for a round, unless there is nothing to draw."""
        live = [link for link in self._links if link.is_up()]
        masses = np.array([link.status.mass for link in live])
        if not masses.any():
            return False
        shares = masses / masses.sum()
        counts = self._rng.multinomial(request.batch_size, shares, batches)
        # Also those with no share, whose answers tell when they have one.
        calls = [
            link.call("draw", column.tolist(), request.n_step, request.gamma, self._shard_seed())
            for link, column in zip(live, counts.T, strict=True)
        ]
        self._rounds.append(_Round(calls, shares, counts))
        return True

    def _shard_seed(self) -> int | None:
        return int(self._rng.integers(2**63)) if self._seeds_shards else None

    def _finish(self, asked: _Round) -> None:
        """A round that a shard failed is dropped whole, with those that counted on it too."""
        answers = try_results(asked.calls)
        if any(answer is None for answer in answers):
            self._rounds.clear()
            return
        statuses, columns = zip(*answers, strict=True)
        shards = np.array([call.link.index for call in asked.calls])
        bases = np.array([status.base for status in statuses])
        chances = asked.shares / [status.mass or 1 for status in statuses]
        for counts, *parts in zip(asked.counts, *columns, strict=True):
            present = [part for part in parts if part is not None]
            self._ready.append(_Drawn(present, counts, shards, bases, chances))
