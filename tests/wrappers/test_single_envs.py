"""Single environments that reset themselves, give tensors or odd rewards, or are deep-copied."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import NumpyToTorch, TransformReward

from fastframes import FrameStack, LazyFrames, RecordTransitions, ReplayBuffer
from fastframes.compat import baselines, genrl
from fastframes.compat import gym as compat_gym
from fastframes.compat.gymnasium import FrameStackObservation
from tests.wrappers.envs import assert_same, copying, counter, each_library, frame, script
from tests.wrappers.recorded import assert_recorded


class ResetsAtOnce(gymnasium.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            obs, info = self.env.reset()[0], {**info, "final_obs": obs}
        return obs, reward, terminated, truncated, info


@each_library
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_stack_restarts_with_an_autoreset_wrapper_inside_it(library, nested):
    own = library.wrappers.Autoreset if library is gymnasium else library.wrappers.AutoResetWrapper
    for autoreset in (own, ResetsAtOnce) if library is gymnasium else (own,):
        inner = copying(counter(library, nested=nested))
        env = RecordTransitions(FrameStack(autoreset(inner), 3), ReplayBuffer(99))
        env.reset()
        for _ in range(30):
            env.step(1)
        assert_recorded(env.buffer, [inner.log], nested, stack=3)


def test_a_reset_to_the_final_frame_shows_at_the_next_step():
    inner = script(gymnasium, gymnasium.spaces.Discrete(9), [1, 2, 2, 3], lengths=(1, 9))
    env = FrameStack(ResetsAtOnce(inner), 3)
    env.reset()
    assert [np.asarray(env.step(0)[0]).tolist() for _ in range(2)] == [[1, 1, 2], [2, 2, 3]]


@pytest.mark.parametrize("wrap", [FrameStack, lambda env: RecordTransitions(env, ReplayBuffer(9))])
def test_stepping_past_an_end_warns_once(wrap):
    env = wrap(counter(gymnasium, lengths=(1,)))
    env.reset()
    env.step(0)
    with pytest.warns(UserWarning, match="after an episode's end") as caught:
        for _ in range(3):
            env.step(0)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("lazy", [False, True])
def test_tensors_are_stacked_and_recorded(lazy):
    inner = copying(counter(gymnasium))
    env = RecordTransitions(FrameStack(NumpyToTorch(inner), 3, lazy=lazy), ReplayBuffer(99))
    shown = [env.reset()[0]]
    for _ in range(12):
        obs, _, terminated, truncated, _ = env.step(torch.tensor(1))
        shown += [obs, env.reset()[0]] if terminated or truncated else [obs]
    assert {type(obs) for obs in shown} == {LazyFrames if lazy else torch.Tensor}
    assert_recorded(env.buffer, [inner.log], stack=3)


@pytest.mark.parametrize(
    ("reward", "shape"), [([2.0], ()), (np.ones((1, 1)), ()), (torch.ones(1), ()), ([1, 2], (2,))]
)
def test_a_reward_with_one_number_is_stored_as_a_scalar(reward, shape):
    env = RecordTransitions(TransformReward(counter(gymnasium), lambda _: reward), ReplayBuffer(9))
    env.reset()
    assert env.step(0)[1] is reward
    assert env.buffer.get([0]).reward.shape == (1, *shape)


@pytest.mark.filterwarnings("ignore:.*reward")
@pytest.mark.parametrize("reason", ["space", "buffer"])
def test_a_reward_keeps_an_axis_that_is_meant(reason):
    inner, buffer = counter(gymnasium), ReplayBuffer(9)
    if reason == "space":
        inner.reward_space = gymnasium.spaces.Box(0, 1, (1,))
    else:
        buffer.add(frame(1), 0, [1.0], frame(2), True)
    env = RecordTransitions(TransformReward(inner, lambda reward: [reward]), buffer)
    env.reset()
    env.step(0)
    assert buffer.get([buffer.ids[-1]]).reward.tolist() == [[0.5]]


@pytest.mark.parametrize(
    "stacker",
    [
        FrameStack,
        FrameStackObservation,
        compat_gym.FrameStack,
        genrl.FrameStack,
        baselines.FrameStack,
    ],
)
def test_a_copy_in_mid_episode_goes_on_alone(stacker):
    env, untouched = (stacker(counter(gymnasium), 3) for _ in range(2))
    for each in (env, untouched):
        each.reset()
        each.step(0)
    twin = copy.deepcopy(env)
    env.step(0)
    env.reset()
    assert_same(twin.step(0), untouched.step(0))
