"""What only Gymnasium 1.1 and later offer: specs, declared autoreset modes and reset masks."""

import contextlib
import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper

from fastframes import FrameStack, RecordTransitions, ReplayBuffer, VectorFrameStack
from tests.wrappers.envs import assert_lockstep, assert_same, copying, counter, frame, script

each_wrapper = pytest.mark.parametrize(
    "wrap", [VectorFrameStack, lambda envs: RecordTransitions(envs, ReplayBuffer(99))]
)


def pair(mode):
    def member(lengths, start):
        return copying(counter(gymnasium, lengths=lengths, start=start))

    makers = [functools.partial(member, [1], 1), functools.partial(member, [9], 5001)]
    return SyncVectorEnv(makers, autoreset_mode=mode)


class Edited(VectorWrapper):
    def __init__(self, envs, edit):
        super().__init__(envs)
        self.edit = edit

    def step(self, actions):
        result = self.env.step(actions)
        self.edit(result[-1])
        return result


def test_a_spec_rebuilds_frame_stack():
    env = FrameStack(gymnasium.make("CartPole-v1"), 3, padding="zero", lazy=False)
    assert env.spec.additional_wrappers[-1].entry_point == "fastframes:FrameStack"
    rebuilt = gymnasium.make(RecordTransitions(env, ReplayBuffer(9)).spec)
    assert_lockstep(rebuilt, env, steps=100, seed=0)
    check_env(env, skip_render_check=True)


@each_wrapper
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda info: info.pop("final_obs"),
            r"environment 0 ended .* info\['final_obs'\] does not",
        ),
        (lambda info: info.update(final_obs=[np.zeros(3), None]), r"final_obs.* has shape \(3,\)"),
    ],
)
def test_a_missing_or_misshapen_final_observation_is_refused(wrap, edit, message):
    envs = wrap(Edited(pair(AutoresetMode.SAME_STEP), edit))
    envs.reset()
    with pytest.raises(ValueError, match=message):
        envs.step([0, 0])


@pytest.mark.parametrize(
    ("shown", "metadata"),
    [
        pytest.param([1, 1, 1, 1, 1], {}, id="still"),
        pytest.param([1, 0, 2, 0, 3], {}, id="dummy"),
        pytest.param([1, 2, 3, 4, 4], {}, id="by-chance"),
        pytest.param([1, 2, 2, 3, 3], {"copies_observations": True}, id="declared"),
    ],
)
def test_a_workers_final_observation_may_be_like_others(shown, metadata):
    def make():
        env = script(gymnasium, counter(gymnasium).observation_space, frame(shown), lengths=(1,))
        env.metadata = metadata
        return env

    envs = RecordTransitions(AsyncVectorEnv([make], autoreset_mode="SameStep"), ReplayBuffer(9))
    with contextlib.closing(envs):
        envs.reset()
        envs.step([0])
        envs.step([0])
    assert_same(envs.buffer.get([0, 1]).next_obs, frame(shown[1::2]))


@each_wrapper
def test_an_unknown_mode_is_refused_by_name(wrap):
    envs = pair(AutoresetMode.NEXT_STEP)
    envs.autoreset_mode = "Sometimes"
    with pytest.raises(ValueError, match="not 'Sometimes'"):
        wrap(envs)


def test_a_later_environment_does_not_change_an_earlier_ones_mode():
    same_step, buffer = pair(AutoresetMode.SAME_STEP), ReplayBuffer(9)
    pair(AutoresetMode.NEXT_STEP)
    envs = RecordTransitions(same_step, buffer)
    envs.reset()
    envs.step([0, 0])
    envs.step([0, 0])
    assert_same(buffer.get([0, 1, 2, 3]).next_obs, frame([2, 5002, 102, 5003]))


def test_the_first_reset_must_cover_every_environment():
    envs = VectorFrameStack(pair(AutoresetMode.DISABLED), 2)
    with pytest.raises(ValueError, match="never reset"):
        envs.reset(options={"reset_mask": np.array([True, False])})
    assert_same(envs.reset()[0], frame([[1, 1], [5001, 5001]]))


def test_a_natively_vectorised_environment_is_followed():
    buffer = ReplayBuffer(1000)
    inner = gymnasium.make_vec("CartPole-v1", 2, vectorization_mode="vector_entry_point")
    envs = RecordTransitions(VectorFrameStack(inner, 2), buffer)
    envs.reset(seed=0)
    paid = sum(envs.step(np.ones(2, int))[1].sum() for _ in range(60))
    batch = buffer.get(np.array(buffer.ids))
    # CartPole pays 1 for every true step, and nothing for a reset.
    assert len(buffer) == paid == batch.reward.sum() < 115
    assert_same(batch.next_obs[:, 0], batch.obs[:, 1])
