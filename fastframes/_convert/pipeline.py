"""Reading several episodes at once, and handing their slabs over in order."""

import collections
import contextlib
import itertools
import queue
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from fastframes._convert.episodes import Episode
from fastframes._convert.slabs import Options, Slab, slabs
from fastframes._replay import _core

# These two bound the memory: the episodes that are open, and the slabs that wait for each.
_MOST_READERS = 16
_SLABS_AHEAD = 4


def decoder_threads(episodes: int) -> int:
    """For each video of a source with so many episodes, so that together they fill the cores."""
    cpus = _core.usable_cpus()
    return min(max(cpus // min(max(episodes, 1), _MOST_READERS), 2), cpus, 16)


def read_in_order(episodes: Sequence[Episode], options: Options) -> Generator[Slab, None, None]:
    """Each open episode has a thread that reads ahead. Closing the generator stops them all."""
    cpus = _core.usable_cpus()
    readers = min(max(cpus, 2), _MOST_READERS)
    stopped = threading.Event()

    def spread(work: Callable[[int, int], None], count: int) -> None:
        pieces = max(min(cpus, count), 1)
        cuts = [count * i // pieces for i in range(pieces + 1)]
        list(decoders.map(work, cuts[:-1], cuts[1:]))

    def read(episode: Episode, ready: "queue.Queue[Slab | None]") -> None:
        """Puts the slabs in `ready` and then None, also after an error."""
        try:
            with contextlib.closing(slabs(episode, options, spread)) as all_slabs:
                for slab in all_slabs:
                    ready.put(slab)
                    if stopped.is_set():
                        return
        finally:
            ready.put(None)

    waiting = iter(episodes)
    started: collections.deque[tuple[Future[None], queue.Queue[Slab | None]]] = collections.deque()
    with (
        ThreadPoolExecutor(cpus, "fastframes-decode") as decoders,
        ThreadPoolExecutor(readers, "fastframes-read") as pool,
    ):
        try:
            while True:
                for episode in itertools.islice(waiting, readers - len(started)):
                    ready: queue.Queue[Slab | None] = queue.Queue(_SLABS_AHEAD)
                    started.append((pool.submit(read, episode, ready), ready))
                if not started:
                    return
                reader, ready = started[0]
                yield from iter(ready.get, None)
                reader.result()
                started.popleft()
        finally:
            # From now on a reader puts at most a slab and None, for which this makes room.
            stopped.set()
            for _, ready in started:
                for _ in range(ready.qsize()):
                    ready.get()
