"""Whether any sampler's time grows faster than the logarithm of the buffer's size.

The input is vectors in short episodes, so that decoding hides nothing, and an `add` comes before
every call, so that an index which has to be rebuilt is paid for. A larger buffer also misses the
caches more. So each growth is divided by that of a `get` of as many rows, which does no search.
"""

from functools import partial
from math import log

import pytest

from . import recordings
from .ours import Ours
from .timing import OURS, Operation, race, ratios
from .workers import each, started, timers

pytestmark = pytest.mark.raced

_SEQUENCES = {
    f"sequences, {boundary}": ("sample_sequences", (16, 16), {"boundary": boundary})
    for boundary in ("stop", "pad", "cross")
}
_SAMPLERS = {"sample": ("sample", (256,), {}), "n-step": ("sample", (256,), {"n_step": 3})}
_SAMPLERS |= _SEQUENCES


class Growing(Ours):
    keeps_freed_memory = False

    def extend(self, batch):
        self.buffer.add_batch(*batch, streams=0)

    def _add_one(self):
        self.add(*self.feed.step())

    def drawing(self, method: str, args: tuple, options: dict) -> Operation:
        draw = partial(getattr(self.buffer, method), *args, **options)
        priorities = self._rng.uniform(0.1, 2, 256)

        def draw_and_update():
            ids = draw().ids.ravel()
            self.buffer.update_priorities(ids, priorities[: len(ids)])

        return Operation(
            draw_and_update if self.prioritized else draw, lambda: self._add_one() or ()
        )

    def getting(self) -> Operation:
        def prepare():
            self._add_one()
            held = self.buffer.ids
            return (self._rng.integers(held.start, held.stop, 256),)

        return Operation(self.buffer.get, prepare)


@pytest.fixture(scope="module", params=["uniform", "prioritized"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def sizes(transitions):
    return {OURS: 10 * transitions, "small": transitions // 10}


@pytest.fixture(scope="module")
def workers(share, sizes, kind):
    make = partial(Growing, share(recordings.vectors, 50), prioritized=kind == "prioritized")
    with started({name: partial(make, size) for name, size in sizes.items()}) as workers:
        each(workers, "fill")
        each(workers, "check")
        each(workers, "check_sequences", 16, 16)
        yield workers


@pytest.mark.parametrize("sampler", _SAMPLERS)
def test_growth(benchmark, workers, sizes, add_row, kind, sampler):
    large, others = race(benchmark, timers(workers, "drawing", *_SAMPLERS[sampler]))
    growth = large / others["small"]
    of_get = 1 / ratios(timers(workers, "getting"))["small"]
    add_row(
        f"Growth beyond get's at 100x the size: {kind} {sampler}",
        "x",
        growth / of_get,
        limit=log(sizes[OURS]) / log(sizes["small"]),
        asides={"growth in all": growth, "growth of get": of_get, "us when large": large},
        notes={OURS: f"{growth:.2f}x in all"},
    )
