"""fastframes against many peers on one input, though they don't fit in memory together."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from .feed import Source
from .ours import Ours
from .peers import COMPRESSING, PEERS
from .timing import OURS, race, ratios
from .workers import Worker, each, started, timers

OPERATIONS = {
    "sample(32)": ("sampling", 32),
    "sample(256)": ("sampling", 256),
    "add": ("adding",),
}
_SECOND_WAVE = ("cpprb", "TorchRL")  # Leaves at most 13 GB in either wave.


class Survey:
    """Peers are filled, checked, timed against our buffer and dropped. Ours stays in `workers`.

    `memory` is in resident bytes per transition. Ours is read after a `sample(32)`, so that it
    includes the output memory kept for reuse, and a peer's before it samples.
    """

    def __init__(self, workers: Mapping[str, Worker]):
        self.workers = workers
        self.memory: dict[str, float] = {}
        self.memory_asides: dict[str, float] = {}
        self.notes: dict[str, str] = {}
        self._ratios: dict[str, dict[str, float]] = {label: {} for label in OPERATIONS}

    def race(self, benchmark, label: str) -> tuple[float, dict[str, float]]:
        """Microseconds for one of `OPERATIONS`: ours, then the peers' and our variants'."""
        return race(
            benchmark, timers(self.workers, *OPERATIONS[label]), earlier=self._ratios[label]
        )

    def _take_in(self, peers: Mapping[str, Worker], ours: Mapping[str, Worker]) -> None:
        self.memory |= each({**peers, **ours}, "fill") | each(ours, "memory", 32)
        if ours:
            self.memory_asides["ours after sample(256)"] = ours[OURS]("memory", 256)
        each({**peers, **ours}, "check")
        for name, peer in peers.items():
            self.notes[name] = peer("note")
            if name in COMPRESSING:
                self.memory_asides[f"{name}, payload only"] = peer("payload")
        for label, operation in OPERATIONS.items():
            self._ratios[label] |= ratios(timers({OURS: self.workers[OURS], **peers}, *operation))


@contextmanager
def survey(
    source: Source,
    count: int,
    peers: Mapping[str, int],
    variants: Mapping | None = None,
    environs: Mapping | None = None,
) -> Iterator[Survey]:
    """Fill ours and its `variants` with `count` transitions, and `peers` with as many as given."""
    with started({OURS: Ours, **(variants or {})}, source, count, environs=environs) as ours:
        result = Survey(ours)
        for second in (False, True):
            wave = {
                name: partial(PEERS[name], source, size)
                for name, size in peers.items()
                if (name in _SECOND_WAVE) == second
            }
            with started(wave) as workers:
                result._take_in(workers, {} if second else ours)
        for name, size in peers.items():
            if size != count:
                result.notes[name] = f"holds {size:,}; {result.notes[name]}".rstrip("; ")
        yield result


def split(values: Mapping[str, float], ranked) -> tuple[dict[str, float], dict[str, float]]:
    """The peers that a target is set against, and the rest but for ours."""
    peers = {name: value for name, value in values.items() if name in ranked}
    return peers, {name: value for name, value in values.items() if name not in {*peers, OURS}}
