"""SB3's buffers when their fields are set by hand, and when they are given the wrong thing."""

import pickle

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import SAC
from stable_baselines3.common import buffers, vec_env
from stable_baselines3.common.env_util import make_vec_env

from fastframes.compat import sb3
from tests.compat.sb3_data import ACTIONS, IMAGE, KEYED, rows
from tests.compat.test_sb3_replay import assert_alike, both, filled
from tests.wrappers.envs import assert_same

N_STEP = {"n_steps": 3, "gamma": 0.5}
PAIR = spaces.Box(-99, 99, (2,))


@pytest.mark.parametrize("added", [0, 4])
@pytest.mark.parametrize("space", [IMAGE, KEYED, spaces.Discrete(5)])
def test_rows_that_were_never_added_are_zeros(space, added):
    pair = filled(added, space)
    for buffer in pair:
        buffer.full = True
    assert_alike(*pair)


def test_n_step_windows_over_rows_that_were_never_added():
    pair = both(**N_STEP)
    for buffer in pair:
        buffer.full = True
    assert_alike(*pair)


@pytest.mark.parametrize(("space", "envs"), [(IMAGE, 1), (IMAGE, 3), (KEYED, 2)])
def test_demonstrations_stay_in_the_first_rows(space, envs):
    pair = both(space, envs, size=10 * envs)
    for row in rows(space, envs, 35):
        for buffer in pair:
            buffer.add(*row)
            buffer.pos = buffer.pos or 4
        assert_alike(*pair)


@pytest.mark.parametrize("envs", [1, 3])
def test_pos_can_go_anywhere_also_between_pickles_and_resets(envs):
    ours, theirs = both(IMAGE, envs, size=7 * envs)
    rng = np.random.default_rng(0)
    for step, row in enumerate(rows(IMAGE, envs, 150)):
        if rng.random() < 0.3:
            ours.pos = theirs.pos = int(rng.integers(7))
        if step == 50:
            ours = pickle.loads(pickle.dumps(ours))
        if step == 100:
            ours.reset()
            theirs.reset()
            theirs.observations[:] = theirs.next_observations[:] = 0
        ours.add(*row)
        theirs.add(*row)
        assert_alike(ours, theirs)


@pytest.mark.parametrize("envs", [1, 2])
def test_n_step_windows_follow_the_rows_after_pos_has_moved(envs):
    """Observations count up, so a window goes on where the next row has the next number."""
    buffer = both(spaces.Discrete(999), envs, size=8 * envs, **N_STEP)[0]
    rng, held = np.random.default_rng(0), {}
    for t in range(1, 120):
        if rng.random() < 0.2:
            buffer.pos = int(rng.integers(8))
        held[buffer.pos] = t
        obs = np.full(envs, t)
        buffer.add(obs, obs + 1, np.zeros((envs, 2)), 1, False, [{}] * envs)
        expected = []
        for row, number in held.items():
            length = 1
            while length < 3 and (after := (row + length) % 8) != buffer.pos:
                if held.get(after) != number + length:
                    break
                length += 1
            expected.append(number + length)
        batch = buffer._get_samples(np.array(list(held)))
        assert batch.next_observations.ravel().tolist() == expected


def rollout_step(buffer, obs, envs):
    buffer.add(obs, np.zeros((envs, 2)), np.zeros(envs), np.zeros(envs), *torch.zeros(2, envs))


def test_a_rollout_keeps_its_first_rows_when_pos_is_set_back():
    pair = [library.RolloutBuffer(4, PAIR, ACTIONS, "cpu") for library in (sb3, buffers)]
    for buffer in pair:
        for number, position in enumerate([0, 1, 2, 3, 2, 3, 1]):
            buffer.pos = position
            rollout_step(buffer, np.full((1, 2), number + 1), 1)
    assert_same(pair[0].observations, pair[1].observations)


def sac(env, **options):
    return SAC(
        "MlpPolicy",
        env,
        buffer_size=20,
        device="cpu",
        replay_buffer_class=sb3.ReplayBuffer,
        policy_kwargs={"net_arch": [4]},
        **options,
    )


def test_n_steps_without_gamma_is_refused():
    with pytest.raises(ValueError, match=r"gamma was not given.*replay_buffer_kwargs"):
        sac("Pendulum-v1", gamma=0.9, replay_buffer_kwargs={"n_steps": 3})
    with pytest.raises(ValueError, match="gamma was not given"):
        sb3.DictReplayBuffer(9, KEYED, ACTIONS, n_steps=3)


@pytest.mark.parametrize(("saved", "loaded"), [(1, 2), (2, 1)])
def test_another_number_of_environments_is_named(saved, loaded, tmp_path):
    sac(make_vec_env("Pendulum-v1", saved)).save_replay_buffer(tmp_path / "replay.pkl")
    model = sac(make_vec_env("Pendulum-v1", loaded))
    model.load_replay_buffer(tmp_path / "replay.pkl")
    both_counts = f"made with n_envs={saved}, but the step is from n_envs={loaded}"
    with pytest.raises(ValueError, match=both_counts):
        model.learn(2)
    with pytest.raises(ValueError, match=both_counts):
        rollout = sb3.RolloutBuffer(4, PAIR, ACTIONS, n_envs=saved)
        rollout_step(rollout, np.zeros((loaded, 2)), loaded)


class Counting(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 99, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.frame = np.array([11], np.float32)
        return self.frame, {}

    def step(self, action):
        self.frame = self.frame + 1
        return self.frame, 0.0, False, False, {}


@pytest.mark.parametrize("stack", [sb3.VecFrameStack, vec_env.VecFrameStack])
def test_a_frame_is_not_stored_as_a_whole_stack(stack):
    with pytest.raises(ValueError, match=r"\(1, 1\).*\(1, 2\).*put VecNormalize last"):
        sac(stack(vec_env.VecNormalize(vec_env.DummyVecEnv([Counting])), 2)).learn(1)
    model = sac(vec_env.VecNormalize(stack(vec_env.DummyVecEnv([Counting]), 2))).learn(1)
    assert model.replay_buffer.next_observations[0, 0].tolist() == [11, 12]


def test_a_frame_is_not_stored_as_a_stack_under_a_key():
    buffer = both(KEYED)[0]
    obs, *rest = next(rows(KEYED, 3, 1))
    with pytest.raises(ValueError, match=r"obs\['image'\] has shape \(3, 1, 6, 5\)"):
        buffer.add({**obs, "image": obs["image"][:, :1]}, *rest)
    assert buffer.pos == 0


@pytest.mark.parametrize("obs", [7, [7, 8], [[7, 8]]])
def test_an_observation_that_sb3_would_repeat_is_refused(obs):
    buffer = both(PAIR)[0]
    with pytest.raises(ValueError, match=r"obs has shape .* one whole observation for each"):
        buffer.add(obs, np.ones((3, 2)), np.zeros((3, 2)), 0, False, [{}] * 3)
    assert buffer.pos == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("envs", [1, 3])
def test_unrelated_observations_are_steps_of_their_own(envs):
    buffer = both(PAIR, envs, size=99 * envs, **N_STEP)[0]
    pairs = np.random.random((99, 2, envs, 2)).astype(np.float32)
    for obs, next_obs in pairs:
        buffer.add(obs, next_obs, np.zeros((envs, 2)), np.ones(envs), False, [{}] * envs)
    assert buffer.sample(64).rewards.ravel().tolist() == [1] * 64
    assert_same(buffer.next_observations, pairs[:, 1])
