"""Thousands of streams, and episodes of a step or two."""

import numpy as np
import pytest

from fastframes import ReplayBuffer
from tests.replay.checks import assert_alike, through_pickle
from tests.support import assert_same


def states(streams, step):
    return np.stack([streams, streams * 0 + step, streams + step, -streams], 1).astype(np.float32)


@pytest.mark.parametrize(
    ("envs", "steps", "episode"), [(4096, 8, 1), (4096, 8, 2), (16384, 3, 99), (30_000, 1, 99)]
)
def test_short_runs_stay_exact_and_under_twice_the_plain_arrays(envs, steps, episode):
    buffer, streams = ReplayBuffer(10**6), np.arange(envs)
    for step in range(steps):
        obs, next_obs = states(streams, step), states(streams, step + 1)
        buffer.add_batch(
            obs, streams.astype(np.int32), streams, next_obs, (step + 1) % episode == 0
        )
    stats, first = buffer.stats(), buffer.get(range(envs), n_step=99)
    assert stats["nbytes"] <= 2 * stats["dense_nbytes"]
    assert stats["episodes"] == envs * -(-steps // episode)
    assert_same(first.obs, states(streams, 0))
    assert_same(first.next_obs, states(streams, min(steps, episode)))


@pytest.mark.filterwarnings("error")
def test_working_frames_give_way_before_transitions():
    envs, buffer = 256, ReplayBuffer(10**6, max_bytes=6_000_000, n_step=3, gamma=0.5)
    frames = np.zeros((envs, 16, 84, 84), np.uint8)
    frames[:, :, 0, 0], frames[:, :, 0, 1] = np.arange(envs)[:, None], np.arange(16)
    for step in range(12):
        obs, next_obs = frames[:, step : step + 4], frames[:, step + 1 : step + 5]
        buffer.add_batch(obs, None, np.ones(envs), next_obs, False)
        assert buffer.nbytes <= 6_000_000
    assert len(buffer) == 12 * envs
    batch = buffer.get(range(envs))
    assert (batch.reward == 1.75).all()
    assert_same(batch.next_obs, frames[:, 3:7])


@pytest.mark.parametrize("max_bytes", [None, 24_000_000])
@pytest.mark.parametrize("levels", [16, 256])
def test_chunks_that_wait_to_be_packed_read_and_evict_as_packed_ones(levels, max_bytes):
    """An episode's end seals more than one add packs, and loading packs it all."""
    envs, episode = 128, 40
    frames = np.random.default_rng(0).integers(levels, size=(envs + 60, 64, 64), dtype=np.uint8)

    def play(buffer, step):
        obs, next_obs = frames[step : step + envs], frames[step + 1 : step + 1 + envs]
        buffer.add_batch(
            obs, None, np.zeros(envs), next_obs, step + 1 == episode, streams=range(envs)
        )

    buffer = ReplayBuffer(10**6, max_bytes=max_bytes, seed=0)
    for step in range(episode):
        play(buffer, step)
    loaded = through_pickle(buffer)
    for step in range(episode, 58):
        assert buffer.nbytes == loaded.nbytes
        batch = buffer.sample(64)
        assert_same(batch.next_obs, frames[sum(np.divmod(batch.ids, envs)) + 1])
        assert_same(batch.next_obs, loaded.sample(64).next_obs)
        play(buffer, step)
        play(loaded, step)
    assert_alike(buffer, loaded)


@pytest.mark.parametrize("boundary", ["stop", "cross"])
@pytest.mark.parametrize("length", [2, 7, 31, 40])
def test_an_index_that_is_kept_up_draws_as_a_new_one(boundary, length):
    """Streams hold about 40 steps, so the longer sequences come and go."""
    rng, buffer, clocks = np.random.default_rng(0), ReplayBuffer(200, seed=0), np.zeros(5, int)

    def drawn(source):
        try:
            return source.sample_sequences(50, length, boundary=boundary).ids.tolist()
        except ValueError:
            return None

    found = 0
    for step in range(300):
        mask = rng.random(5) < 0.8
        buffer.add_batch(
            clocks, None, clocks, clocks + 1, rng.random(5) < 0.01, mask=mask, streams=range(5)
        )
        clocks += mask
        if step % 9 == 8:
            buffer.update(rng.choice(buffer.ids[-60:], 9), terminated=rng.random(9) < 0.05)
        without_index = through_pickle(buffer)
        ids = drawn(buffer)
        assert ids == drawn(without_index)
        found += ids is not None
    assert found > 50
