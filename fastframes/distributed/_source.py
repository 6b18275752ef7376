"""What `ShardedReplayBuffer.batches` draws from."""

import dataclasses
from collections.abc import Callable
from typing import NoReturn

from fastframes._replay import _core
from fastframes._replay.reading.delivery import Delivery, Parcel
from fastframes._replay.reading.resuming import Place
from fastframes._replay.reading.selection import Wanted
from fastframes.distributed._sampler import Request, Sampler


def refuse_state() -> NoReturn:
    raise ValueError(
        "state_dict and load_state_dict need a local buffer, since shards draw when they are asked"
    )


@dataclasses.dataclass
class ShardSamples:
    sampler: Sampler  # its own
    request: Callable[[], Request]  # It raises once the buffer is closed.
    beta: Callable[[], float] | None
    wanted: Wanted
    delivery: Delivery
    feed: _core.Feed

    def draw(self, is_due: bool) -> Parcel:
        beta = self.beta() if self.beta else None
        return self.sampler.start(self.request(), beta, self.wanted, self.delivery, self.feed)

    def has_ended(self) -> bool:
        return False

    def take_back(self, parcel: Parcel) -> bool:
        return False

    def place(self) -> Place:
        refuse_state()

    def go_to(self, place: Place) -> None:
        refuse_state()
