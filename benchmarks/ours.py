"""The fastframes buffers as contenders."""

from functools import partial

import numpy as np

import fastframes

from .contender import ALPHA, BETA, Contender, Drawn
from .feed import Feed, Source


class Ours(Contender):
    """Default arguments, but for `threads`."""

    prioritized = False
    joined = False  # whether a stack's first two axes are given as one

    def build(self, capacity, **options):
        options = {"threads": self.threads} | options
        if self.prioritized:
            self.buffer = fastframes.PrioritizedReplayBuffer(capacity, alpha=ALPHA, **options)
            self.sample = partial(self.buffer.sample, beta=BETA)
        else:
            self.buffer = fastframes.ReplayBuffer(capacity, **options)
            self.sample = self.buffer.sample
        self.add = self.buffer.add
        self.sample_sequences = self.buffer.sample_sequences

    def arguments(self, step):
        if not self.joined:
            return step
        shape = (-1, *step.obs.shape[-2:])
        return step._replace(obs=step.obs.reshape(shape), next_obs=step.next_obs.reshape(shape))

    def update(self, sample, priorities):
        self.buffer.update_priorities(sample.ids, priorities)

    def unpack(self, sample):
        obs, next_obs = sample.obs, sample.next_obs
        if self.channel_last:
            obs, next_obs = np.moveaxis(obs, -1, -3), np.moveaxis(next_obs, -1, -3)
        return Drawn(obs, sample.action, sample.reward, next_obs)

    def stats(self):
        return self.buffer.stats()


class Interleaved(Ours):
    """Environments that play the recording from evenly spaced points, with priorities and n=3."""

    ENVS, N_STEP, GAMMA = 16, 3, 0.5
    prioritized = True

    def __init__(self, source: Source, capacity: int):
        super().__init__(source, capacity)
        self.feed = Feed(source, rows=self.ENVS)
        self._starts = np.arange(self.ENVS) * (capacity // self.ENVS)

    def build(self, capacity):
        super().build(capacity, n_step=self.N_STEP, gamma=self.GAMMA)

    def feed_more(self, count):
        for _ in range(-(-count // self.ENVS)):
            batch = self.feed.get(self._starts + self.feed.position // self.ENVS)
            self.buffer.add_batch(*batch, priorities=self._rng.uniform(0.1, 2, self.ENVS))
            self.feed.position += self.ENVS

    def check(self):
        sample = self.sample(256)
        time, env = np.divmod(sample.ids, self.ENVS)
        first = last = self._starts[env] + time
        newest = self._starts[env] + self.feed.position // self.ENVS - 1
        reward = first.astype(float)
        for ahead in range(1, self.N_STEP):
            goes_on = ~self.recording.done[last % len(self.recording)] & (last < newest)
            last = last + goes_on
            reward += goes_on * last * self.GAMMA**ahead
        np.testing.assert_allclose(sample.reward, reward, rtol=1e-6)
        assert np.array_equal(sample.obs, self.recording.observations(first))
        assert np.array_equal(sample.next_obs, self.recording.observations(last, after=True))
