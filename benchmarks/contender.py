"""What the benchmarks do to a replay buffer, whoever wrote it."""

from typing import NamedTuple

import numpy as np

from .feed import Feed, Source, rows
from .machine import baseline, pinned, resident
from .recordings import Transition
from .timing import Operation, Subject

ALPHA, BETA = 0.6, 0.4


class Drawn(NamedTuple):
    """A sample's fields, as anything that NumPy can read, with stacks channel-first."""

    obs: object
    action: object
    reward: object
    next_obs: object


class Contender(Subject):
    """A subclass gives `build`, `arguments`, `add`, `sample` and `unpack`.

    `add` and `sample` are best set in `build` to the library's own bound methods, so that no
    wrapper is timed. With priorities there is `update(sample, priorities)` too.
    """

    channel_last = False
    bulk = 1  # the fewest rows that `extend` likes to get at once
    exact_at_ends = True  # whether an episode's last step has the right `next_obs`

    def __init__(self, source: Source, capacity: int, **options):
        vars(self).update(options)
        self.capacity = capacity
        self.feed = Feed(source, channel_last=self.channel_last, rows=self.bulk)
        self.recording = self.feed.recording
        self._rng = np.random.default_rng(0)

    def build(self, capacity: int) -> None:
        raise NotImplementedError

    def arguments(self, step: Transition) -> tuple:
        """What `add` takes. Making them is not timed."""
        raise NotImplementedError

    def unpack(self, sample) -> Drawn:
        raise NotImplementedError

    def note(self) -> str:
        return "" if self.exact_at_ends else "wrong next_obs at an episode's end"

    def extend(self, batch: Transition) -> None:
        for step in rows(batch):
            self.add(*self.arguments(step))

    def feed_more(self, count: int) -> None:
        for batch in self.feed.batches(count):
            self.extend(batch)

    def fill(self) -> float:
        """Build and fill the buffer, and return its resident bytes per transition."""
        # A rehearsal, so that imports and compiled code are not counted as the buffer's.
        self.build(8)
        self.feed_more(8)
        self.sample(1)
        self.build(8)
        self.feed.position = 0

        self._baseline = baseline()
        with pinned(self.threads):  # A buffer may size its thread pool by the affinity.
            self.build(self.capacity)
        self.feed_more(self.capacity)
        return self.memory()

    def memory(self, sampled: int = 0) -> float:
        """Resident bytes per transition, after drawing and dropping a batch of `sampled`."""
        if sampled:
            self.sample(sampled)
        return (resident() - self._baseline) / self.capacity

    def check(self) -> None:
        """Compare what the buffer samples with what it was given."""
        steps = np.concatenate([self.verify(self.unpack(self.sample(32))) for _ in range(8)])
        assert np.ptp(steps) > self.capacity / 2, "samples come from a small part of the buffer"

    def verify(self, drawn: Drawn) -> np.ndarray:
        """Check every row against the recording, and return the rows' step numbers."""
        steps = np.asarray(drawn.reward).astype(np.int64).ravel()
        held = range(self.feed.position - self.capacity, self.feed.position)
        assert held.start <= steps.min() <= steps.max() < held.stop, f"a step outside {held}"
        given = self.recording.get(steps)
        for name in ("obs", "action", "next_obs"):
            expected = getattr(given, name)
            got = np.asarray(getattr(drawn, name)).reshape(expected.shape)
            assert got.dtype == expected.dtype, f"{name} came back as {got.dtype}"
            right = (got == expected).reshape(len(steps), -1).all(axis=1)
            if name == "next_obs" and not self.exact_at_ends:
                right |= given.terminated | given.truncated
            assert right.all(), f"{type(self).__name__}: wrong {name} at steps {steps[~right]}"
        return steps

    def check_sequences(self, count: int, length: int) -> None:
        steps = self.verify(self.unpack(self.sample_sequences(count, length)))
        steps = steps.reshape(count, length)
        assert (np.diff(steps) == 1).all(), "a sequence's steps are not consecutive"
        ends = self.recording.done[steps[:, :-1] % len(self.recording)]
        assert not ends.any(), "a sequence crosses an episode's end"

    def check_priorities(self) -> None:
        """Steps given a huge priority must be all that is drawn, until they lose it."""
        sample = self.sample(32)
        favoured = self.verify(self.unpack(sample))
        self.update(sample, np.full(32, 1e16))
        steps = self.verify(self.unpack(self.sample(32)))
        assert np.isin(steps, favoured).all(), "sampling ignores the priorities"
        self.update(sample, np.ones(32))
        self.check()

    def adding(self) -> Operation:
        return Operation(self.add, lambda: self.arguments(self.feed.step()))

    def sampling(self, size: int) -> Operation:
        return Operation(self.sample, lambda: (size,))

    def sampling_sequences(self, count: int, length: int) -> Operation:
        return Operation(self.sample_sequences, lambda: (count, length))

    def sampling_and_updating(self, size: int) -> Operation:
        return Operation(
            lambda priorities: self.update(self.sample(size), priorities),
            lambda: (self._rng.uniform(0.1, 2, size),),
        )
