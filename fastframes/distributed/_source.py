"""What `ShardedReplayBuffer.batches` draws from."""

import dataclasses
from collections.abc import Callable

from fastframes._replay import _core
from fastframes._replay.reading.delivery import Delivery, Parcel
from fastframes._replay.reading.field_names import Fields
from fastframes.distributed._sampler import Request, Sampler


@dataclasses.dataclass
class ShardSamples:
    sampler: Sampler  # its own
    request: Callable[[], Request]  # It raises once the buffer is closed.
    beta: Callable[[], float] | None
    fields: Fields
    delivery: Delivery
    feed: _core.Feed

    def draw(self) -> Parcel:
        beta = self.beta() if self.beta else None
        return self.sampler.start(self.request(), beta, self.fields, self.delivery, self.feed)

    def has_ended(self) -> bool:
        return False

    def take_back(self, parcel: Parcel) -> bool:
        return False
