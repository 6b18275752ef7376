"""Real games: what each agent sees, and how its frames are held."""

import dataclasses

import numpy as np
import pytest
import torch

from fastframes.harness._algorithms.ppo import PPOOptions
from fastframes.harness._algorithms.rollouts import ImageStore
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._evaluation import evaluate

from .toys import small

OPTIONS = PPOOptions(
    envs=2,
    frame_stack=4,
    frame_size=42,
    timesteps_per_actorbatch=600,
    terminal_on_life_loss=True,
    clip_rewards=True,
)
ACTIONS = np.random.default_rng(0).integers(4, size=(600, 2))


@pytest.fixture(scope="module")
def breakout():
    return EnvFactory("ALE/Breakout-v5")


def test_single_games_and_the_native_batch_play_alike(breakout):
    # With a length to cut them at, games are stepped singly.
    singles = breakout.vector(dataclasses.replace(OPTIONS, episode_length=10**6), 2, 1)
    batch = breakout.vector(OPTIONS, 2, 1)
    assert type(singles) is not type(batch)
    ends, episodes = 0, []
    for actions in ACTIONS[:300]:
        np.testing.assert_array_equal(singles.obs, batch.obs)
        (one,), (other,) = singles.step([actions]), batch.step([actions])
        np.testing.assert_array_equal(one.next_obs, other.next_obs)
        assert one.terminated.tolist() == other.terminated.tolist()
        ends += one.terminated.sum()
        episodes += batch.take_episodes()
    scores = [(episode.total_reward, episode.length) for episode in episodes]
    assert scores == [(episode.total_reward, episode.length) for episode in singles.take_episodes()]
    # A game has five lives. Each ends an episode for the learner, but scores are of whole games.
    assert 0 < 5 * len(episodes) <= ends < 5 * (len(episodes) + 2)


def test_rewards_are_clipped_for_learning_but_not_in_the_score():
    envs = EnvFactory("ALE/SpaceInvaders-v5").vector(OPTIONS, 2, 0)
    rewards = []
    while not (episodes := envs.take_episodes()):
        rewards.append(envs.step([ACTIONS[len(rewards) % 600]])[0].reward)
    assert np.max(rewards) == 1
    assert episodes[0].total_reward >= 5 * np.sum(rewards, 0).min() > 0


def test_ppo_reads_back_the_frames_it_acted_on_from_a_fraction_of_their_size(breakout):
    envs, store = breakout.vector(OPTIONS, 2, 0), ImageStore(600)
    for rollout in np.split(ACTIONS, 2):
        store.clear()
        seen = []
        for actions in rollout:
            seen.append(envs.obs[0].copy())
            store.add(*envs.step([actions]))
        rows = torch.randperm(600)
        np.testing.assert_array_equal(store.get(rows), np.concatenate(seen)[rows])
    assert store.metrics()["bytes_per_transition"] < 42 * 42


@pytest.mark.parametrize(
    ("agent", "preset"),
    [("ppo", "fast"), ("ppo", "ppo1-atari"), ("a3c", "classic"), ("dqn", "fast")],
)
def test_pixel_presets_train_on_pong(agent, preset, tmp_path):
    simulation = small("ALE/Pong-v5", agent, tmp_path, preset=preset, envs=1)
    (row,) = simulation.train({"iterations": 1}).history
    assert 0 < row["grad_norm"] < np.inf
    side = 42 if preset == "fast" else 84
    assert simulation.metadata["spaces"]["observations"] == f"uint8[4, {side}, {side}]"
    if agent == "dqn":
        assert -21 <= evaluate(tmp_path, episodes=1)["return_mean"] <= -15
