"""Each agent's batch comes from one call, and equals what the agent's own indexing would pick."""

import numpy as np
import pytest

from fastframes import Mix, PrioritizedReplayBuffer, ReplayBuffer, Transform
from tests.replay.sources import stacks_of
from tests.replay.windows import window_of
from tests.support import assert_same

LENGTHS = (23, 17, 30)
FIRST_IDS = np.cumsum((0, *LENGTHS))


@pytest.fixture(scope="module")
def episodes(video_frames):
    """Each has one frame more than it has steps."""
    rng = np.random.default_rng(0)
    return [
        {
            "frames": video_frames[40 * number : 40 * number + steps + 1, 40:64, 70:94],
            "action": rng.random((steps, 2), np.float32),
            "reward": rng.random(steps, np.float32),
            "discount": rng.choice(np.float32([1, 1, 0.5]), steps),
        }
        for number, steps in enumerate(LENGTHS)
    ]


def filled(buffer, episodes, observe, terminated=False, **columns):
    for episode in episodes:
        options = {option: episode[key] for option, key in columns.items()}
        obs = observe(episode["frames"])
        buffer.add_episode(obs, episode["action"], episode["reward"], terminated, **options)
    return buffer


def located(episodes, id):
    number = np.searchsorted(FIRST_IDS, id, "right") - 1
    return episodes[number], id - FIRST_IDS[number]


def three_frames(frames):
    return stacks_of(np.moveaxis(frames, -1, 1).reshape(-1, 3 * 24, 24), k=3).reshape(-1, 9, 24, 24)


def test_drq_v2(episodes):
    """It draws only steps that have three rewards left, and shifts the two stacks apart."""
    buffer = filled(ReplayBuffer(100, seed=0), episodes, three_frames, discounts="discount")
    transform = Transform(shift=4, dtype="float32", mean=0.5)
    whole_returns = [ids[:-2] for ids in buffer.episodes()]

    batch = buffer.sample(24, n_step=3, gamma=0.99, among=whole_returns, transform=transform)

    for row, id in enumerate(batch.ids):
        episode, time = located(episodes, id)
        reward, discount, stacks = 0, 1, three_frames(episode["frames"])
        for step in range(time, time + 3):
            reward += discount * episode["reward"][step]
            discount *= 0.99 * episode["discount"][step]
        window_of(batch.obs[row], transform, stacks[time])
        window_of(batch.next_obs[row], transform, stacks[time + 3])
        assert_same(batch.action[row], episode["action"][time])
        assert (batch.reward[row], batch.discount[row]) == pytest.approx((reward, discount))


def test_td_mpc2(episodes):
    """A slice of one episode has four observations, and the three steps between them."""
    buffer = filled(ReplayBuffer(100, seed=0), episodes, three_frames)

    batch = buffer.sample_sequences(2000, 3, next_obs="last")

    assert len(set(batch.ids[:, 0])) == sum(steps - 2 for steps in LENGTHS)
    for row, id in enumerate(batch.ids[:50, 0]):
        episode, time = located(episodes, id)
        obs = np.concatenate([batch.obs[row], batch.next_obs[row, None]])
        assert_same(obs, three_frames(episode["frames"])[time : time + 4])
        for name in "action", "reward":
            assert_same(getattr(batch, name)[row], episode[name][time : time + 3])


@pytest.mark.parametrize(("n_step", "gamma"), [(10, 0.97), (3, 0.997)])
def test_bbf(episodes, n_step, gamma):
    """Each of six steps has its own return, whose horizon is annealed. An end masks the rest."""

    def grey(frames):
        return stacks_of(frames[..., 1], "H,W,k")

    buffer = filled(PrioritizedReplayBuffer(100, seed=0), episodes, grey, terminated=True)
    buffer.update_priorities(range(1, 70), 0)
    buffer.reset_priorities()

    batch = buffer.sample_sequences(40, 6, boundary="pad", n_step=n_step, gamma=gamma, beta=0.5)

    assert batch.mask.all(1).any() and not batch.mask.all()
    for row, jump in np.ndindex(40, 6):
        episode, start = located(episodes, batch.ids[row, 0])
        time, steps, stacks = start + jump, len(episode["reward"]), grey(episode["frames"])
        assert batch.mask[row, jump] == (time < steps)
        if time < steps:
            rewards = episode["reward"][time : time + n_step]
            discount = gamma**n_step * (time + n_step < steps)
            expected = rewards @ gamma ** np.arange(len(rewards)), discount
            assert (batch.reward[row, jump], batch.discount[row, jump]) == pytest.approx(expected)
            assert_same(batch.obs[row, jump], stacks[time])
            assert_same(batch.next_obs[row, jump], stacks[time + len(rewards)])


def test_rlpd(episodes):
    """Offline and online rows take turns, so each of a draw's minibatches is half and half."""
    parts = [episodes[:2], episodes[2:]]
    sources = [filled(ReplayBuffer(100), part, np.asarray) for part in parts]

    batch = Mix(sources, [0.5, 0.5], seed=0).sample(4 * 6, transform=Transform(shift=4))

    for row, id in enumerate(batch.ids):
        episode, time = located(parts[row % 2], id) if row % 2 == 0 else (episodes[2], id)
        window_of(batch.obs[row], Transform(shift=4), episode["frames"][time])
        window_of(batch.next_obs[row], Transform(shift=4), episode["frames"][time + 1])
        assert_same(batch.action[row], episode["action"][time])


def test_diffusion_policy(episodes):
    """An epoch has each span of 16 steps that starts at most 1 early and ends at most 7 late."""
    dataset = filled(ReplayBuffer(100, seed=0), episodes, lambda frames: frames[:-1])
    transform = Transform(crop=21, channels_first=True, dtype="float32", mean=0.5, std=0.5)

    (batch,) = dataset.batches(
        100,
        epochs=1,
        among=[ids[:-7] for ids in dataset.episodes()],
        fields=[],
        offsets={"obs": [-1, 0], "action": range(-1, 15)},
        transform=transform,
    )

    spans = [(e, start) for e in episodes for start in range(-1, len(e["action"]) - 16 + 7 + 1)]
    for row, (episode, start) in zip(np.argsort(batch.ids), spans, strict=True):
        steps = np.arange(start, start + 16).clip(0, len(episode["action"]) - 1)
        assert_same(batch.action[row], episode["action"][steps])
        window_of(batch.obs[row], transform, episode["frames"][steps[:2]], lead=1)
