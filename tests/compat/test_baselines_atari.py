"""Baselines' preprocessing. Stable-Baselines3 keeps its wrappers alive, and is the oracle."""

import itertools

import ale_py
import cv2
import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import atari_wrappers

import fastframes
from fastframes.compat.baselines import LazyFrames, make_atari, wrap_deepmind
from tests.wrappers.envs import assert_same, ended

gymnasium.register_envs(ale_py)

BREAKOUT = "BreakoutNoFrameskip-v4"


def play(env, steps):
    """Return each observation with its reward and flags, and the lives then left."""
    lives = env.unwrapped.ale.lives
    played = [(env.reset(seed=3)[0], lives())]
    for action in np.random.default_rng(0).integers(env.action_space.n, size=steps):
        result = env.step(action)
        played.append((*result, lives()))
        if ended(result):
            played.append((env.reset()[0], lives()))
    return played


@pytest.mark.parametrize(
    ("game", "steps", "episode_life", "clip"),
    [("Breakout", 300, True, True), ("Breakout", 300, False, False), ("MsPacman", 600, True, True)],
)
@pytest.mark.long
def test_lockstep_over_lives_and_games(game, steps, episode_life, clip):
    env_id = f"{game}NoFrameskip-v4"
    ours = wrap_deepmind(make_atari(env_id), episode_life, clip)
    theirs = atari_wrappers.AtariWrapper(
        gymnasium.make(env_id), terminal_on_life_loss=episode_life, clip_reward=clip
    )
    assert ours.observation_space == theirs.observation_space
    played = play(theirs, steps)
    assert_same(play(ours, steps), played)
    assert any(a[-1] < b[-1] for a, b in itertools.pairwise(played)), "no game ended"
    assert any(len(step) > 2 and step[1] > 0 for step in played), "nothing was scored"


@pytest.mark.long
def test_stacked_and_scaled_observations_are_the_plain_ones():
    def observations(**options):
        env = wrap_deepmind(make_atari(BREAKOUT), **options)
        played = play(env, 110)
        assert env.observation_space.contains(np.asarray(played[-1][0]))
        return [step[0] for step in played], [len(step) == 2 for step in played]

    frames, starts = observations()
    stacks = []
    for frame, start in zip(frames, starts, strict=True):
        earlier = [frame] * 3 if start else [stacks[-1][..., 1:]]
        stacks.append(np.concatenate([*earlier, frame], axis=-1))
    assert sum(starts) > 1
    assert_same(observations(frame_stack=True)[0], stacks)
    assert_same(observations(scale=True)[0], [f.astype(np.float32) / 255 for f in frames])

    scaled, _ = observations(frame_stack=True, scale=True)
    expected = [stack.astype(np.float32) / 255 for stack in stacks]
    assert_same(scaled, expected)
    assert isinstance(scaled[0], LazyFrames)
    assert (scaled[0].dtype, scaled[0].count(), len(scaled[0])) == (np.float32, 4, 84)
    assert scaled[0]._stored.dtype == np.uint8
    buffer = fastframes.ReplayBuffer(9)
    buffer.add(scaled[0], 0, 0, scaled[1], False)
    assert_same(buffer.get([0]).next_obs[0], expected[1])


def test_crop():
    env = make_atari("MsPacmanNoFrameskip-v4")
    grey = cv2.cvtColor(env.reset(seed=0)[0], cv2.COLOR_RGB2GRAY)
    for crop, kept in [
        (True, grey[34:194]),
        ((20, 210), grey[20:]),
        ((34, 194, 8, 152), grey[34:194, 8:152]),
    ]:
        obs, _ = wrap_deepmind(env, crop=crop).reset(seed=0)
        assert_same(obs[..., 0], cv2.resize(kept, (84, 84), interpolation=cv2.INTER_AREA))


def test_the_old_api_and_a_step_limit():
    env = wrap_deepmind(make_atari(BREAKOUT, max_episode_steps=6), old_api=True)
    env.seed(3)
    first = env.reset()
    assert_same(first, wrap_deepmind(make_atari(BREAKOUT)).reset(seed=3)[0])
    results = [env.step(0) for _ in range(4)]  # Pressing FIRE took two of the six.
    assert [done for _, _, done, _ in results] == [False, False, False, True]
    assert results[-1][3]["TimeLimit.truncated"] is True


@pytest.mark.long
def test_check_env_and_the_spec():
    env = wrap_deepmind(make_atari(BREAKOUT), scale=True, crop=True)
    check_env(env, skip_render_check=True)
    assert_same(play(gymnasium.make(env.spec), 10), play(env, 10))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"frameskip of 'ALE/Pong-v5' is 4"):
        make_atari("ALE/Pong-v5")
    with pytest.raises(TypeError, match="Gymnasium Atari game"):
        wrap_deepmind(gymnasium.make("CartPole-v1"))
    with pytest.raises(ValueError, match=r"RGB screens.*\(128,\)"):
        wrap_deepmind(gymnasium.make(BREAKOUT, obs_type="ram"))
    env = make_atari(BREAKOUT)
    with pytest.raises(ValueError, match=r"210 rows and 160 columns, but is \(0, 211\)"):
        wrap_deepmind(env, crop=(0, 211))
    with pytest.raises(TypeError, match=r"crop must be .* not \(1, 2, 3\)"):
        wrap_deepmind(env, crop=(1, 2, 3))
