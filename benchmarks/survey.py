"""fastframes against many peers, though they don't fit in memory together."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from .feed import Source
from .ours import Ours
from .peers import COMPRESSING, PEERS
from .per_frame import PER_FRAME
from .timing import OURS, race, ratios
from .workers import Worker, each, started, timers

OPERATIONS = {
    "sample(32)": ("sampling", 32),
    "sample(256)": ("sampling", 256),
    "add": ("adding",),
}
ALL_PEERS = PEERS | PER_FRAME
_SECOND_WAVE = ("cpprb", "TorchRL")  # Leaves at most 13 GB in either wave.


class Survey:
    """Our buffer on one input, with the figures of the peers that it has met.

    `memory` is in resident bytes per transition. Ours is read after a `sample(32)`, so that it
    includes the output memory kept for reuse, and a peer's before it samples. `unsampled` is
    ours before it samples.
    """

    def __init__(self, ours: Worker, unsampled: float):
        self.unsampled = unsampled
        self.workers = {OURS: ours}  # and its variants, while there are any
        self.memory = {OURS: ours("memory", 32)}
        self.memory_asides = {"ours after sample(256)": ours("memory", 256)}
        self.notes: dict[str, str] = {}
        self._ratios: dict[str, dict[str, float]] = {label: {} for label in OPERATIONS}

    def race(self, benchmark, label: str) -> tuple[float, dict[str, float]]:
        """Microseconds for one of `OPERATIONS`: ours, then the peers' and our variants'."""
        return race(
            benchmark, timers(self.workers, *OPERATIONS[label]), earlier=self._ratios[label]
        )

    def meet(self, peers: Mapping[str, Worker], memory: Mapping[str, float]) -> None:
        """Time filled and checked peers against our buffer, so that they can be dropped."""
        self.memory |= memory
        for name, peer in peers.items():
            self.notes[name] = peer("note")
            if name in COMPRESSING:
                self.memory_asides[f"{name}, payload only"] = peer("payload")
        for label, operation in OPERATIONS.items():
            self._ratios[label] |= ratios(timers({OURS: self.workers[OURS], **peers}, *operation))

    @contextmanager
    def widened(self, source: Source, count: int, peers, variants: Mapping, environs: Mapping):
        """With more `peers` met, and with `variants` of our buffer in every race."""
        with started(variants, source, count, environs=environs) as ours:
            with started({name: PEERS[name] for name in peers}, source, count) as others:
                memory = each(others | ours, "fill") | each(ours, "memory", 32)
                each(others | ours, "check")
                self.meet(others, memory)
            self.workers |= ours
            yield self
        self.workers = {OURS: self.workers[OURS]}


@contextmanager
def surveys(
    sources: Mapping[str, Source], count: int, peers: Mapping[str, int], theirs: Source, make=Ours
) -> Iterator[dict[str, Survey]]:
    """Ours with `count` transitions of each source, against `peers` with so many of `theirs`."""
    with started({case: partial(make, source, count) for case, source in sources.items()}) as ours:
        unsampled = each(ours, "fill")
        results = {case: Survey(worker, unsampled[case]) for case, worker in ours.items()}
        each(ours, "check")
        for second in (False, True):
            wave = {
                name: partial(ALL_PEERS[name], theirs, size)
                for name, size in peers.items()
                if (name in _SECOND_WAVE) == second
            }
            with started(wave) as workers:
                memory = each(workers, "fill")
                each(workers, "check")
                for result in results.values():
                    result.meet(workers, memory)
        for name, size in peers.items():
            for result in results.values() if size != count else ():
                result.notes[name] = f"holds {size:,}; {result.notes[name]}".rstrip("; ")
        yield results


@contextmanager
def survey(source: Source, count: int, peers: Mapping[str, int], make=Ours) -> Iterator[Survey]:
    """`surveys` of one input, which the peers hold too."""
    with surveys({OURS: source}, count, peers, source, make) as results:
        yield results[OURS]


def split(values: Mapping[str, float], ranked) -> tuple[dict[str, float], dict[str, float]]:
    """The peers that a target is set against, and the rest but for ours."""
    peers = {name: value for name, value in values.items() if name in ranked}
    return peers, {name: value for name, value in values.items() if name not in {*peers, OURS}}
