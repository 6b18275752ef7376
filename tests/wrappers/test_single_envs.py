"""Single environments that reset themselves, give tensors or odd rewards, or are deep-copied."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import Autoreset, NumpyToTorch, TimeLimit, TransformReward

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
def test_a_stack_restarts_with_an_autoreset_wrapper_inside_it(library, nested):
    own = library.wrappers.Autoreset if library is gymnasium else library.wrappers.AutoResetWrapper
    for autoreset in (own, ResetsAtOnce) if library is gymnasium else (own,):
        inner = counter(library, nested=nested)
        inner.overwrites = autoreset is own
        env = RecordTransitions(FrameStack(autoreset(inner), 3), ReplayBuffer(99))
        env.reset()
        for _ in range(30):
            env.step(1)
        assert_recorded(env.buffer, [inner.log], nested, stack=3)


class ResetsNext(gymnasium.Wrapper):
    is_over = False

    def step(self, action):
        result = (
            (self.env.reset()[0], 0, False, False, {}) if self.is_over else self.env.step(action)
        )
        self.is_over = result[2] or result[3]
        return result


class DropsTheFinal(ResetsAtOnce):
    def step(self, action):
        return *super().step(action)[:4], {}


def record(env):
    return RecordTransitions(env, ReplayBuffer(99))


each_wrapper = pytest.mark.parametrize("wrap", [FrameStack, record])


@each_wrapper
@pytest.mark.parametrize("resets", [gymnasium.Wrapper, ResetsNext, DropsTheFinal])
def test_a_step_after_an_end_is_refused_if_nothing_says_what_it_does(wrap, resets):
    inner = counter(gymnasium, lengths=(1, 9))
    env = wrap(resets(inner))
    env.reset()
    env.step(0)
    before = inner.number
    for _ in range(2):
        with pytest.raises(ValueError, match=r"after an episode's end.*Call reset.*autoreset_mode"):
            env.step(0)
    assert inner.number == before
    env.reset()
    env.step(0)


@each_wrapper
def test_autoreset_does_not_answer_for_an_end_that_is_added_outside_it(wrap):
    env = wrap(TimeLimit(Autoreset(counter(gymnasium)), 1))
    env.reset()
    env.step(0)
    with pytest.raises(ValueError, match="after an episode's end"):
        env.step(0)


@pytest.mark.parametrize("mode", ["NextStep", AutoresetMode.NEXT_STEP])
@pytest.mark.parametrize("place", ["attribute", "metadata", "wrapper"])
def test_a_single_environment_may_declare_its_mode(mode, place):
    inner = ResetsNext(counter(gymnasium))
    if place == "attribute":
        inner.unwrapped.autoreset_mode = mode
    else:
        (inner if place == "wrapper" else inner.unwrapped).metadata = {"autoreset_mode": mode}
    env = record(FrameStack(inner, 3))
    env.reset()
    for _ in range(30):
        env.step(1)
    assert_recorded(env.buffer, [inner.unwrapped.log], stack=3)


def test_an_environment_that_only_reset_resets_may_be_stepped_past_its_end():
    inner = counter(gymnasium, lengths=(1,))
    inner.autoreset_mode = "Disabled"
    env = record(FrameStack(inner, 2))
    env.reset()
    for _ in range(3):
        env.step(0)
    assert_same(env.buffer.get([0, 1, 2]).next_obs, frame([[7, 8], [8, 9], [9, 10]]))


def test_a_declared_reset_to_the_final_frame_starts_a_stack():
    inner = script(gymnasium, gymnasium.spaces.Discrete(9), [1, 2, 2, 3], lengths=(1, 9))
    inner.autoreset_mode = "SameStep"
    env = FrameStack(ResetsAtOnce(inner), 3)
    env.reset()
    assert [np.asarray(env.step(0)[0]).tolist() for _ in range(2)] == [[2, 2, 2], [2, 2, 3]]


@each_wrapper
@pytest.mark.parametrize(
    ("resets", "message"), [(DropsTheFinal, "does not hold its final"), (ResetsAtOnce, "reuses")]
)
def test_a_declared_same_step_reset_must_keep_the_final_observation(wrap, resets, message):
    inner = counter(gymnasium, lengths=(1,))
    inner.autoreset_mode = "SameStep"
    env = wrap(resets(inner))
    env.reset()
    with pytest.raises(ValueError, match=message):
        env.step(0)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    assert len(getattr(env, "buffer", ())) == 0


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


def test_a_reward_loses_its_axis_even_if_a_reward_space_has_it():
    inner = counter(gymnasium)
    inner.reward_space = gymnasium.spaces.Box(0, 1, (1,))
    env = record(TransformReward(inner, lambda reward: [reward]))
    env.reset()
    env.step(0)
    assert env.buffer.get([0]).reward.tolist() == [0.5]


@pytest.mark.parametrize(
    ("stacker", "name"), [(FrameStackObservation, "obs_queue"), (compat_gym.FrameStack, "frames")]
)
def test_a_write_to_a_drop_ins_window_is_not_lost_in_silence(stacker, name):
    env = stacker(counter(gymnasium), 2)
    env.reset()
    window = getattr(env, name)
    for write in (lambda: window.append(frame(1)), window.clear, lambda: window[0].fill(1)):
        with pytest.raises(ValueError, match="read-only"):
            write()
    with pytest.raises((ValueError, AttributeError)):
        setattr(env, name, window)
    for copied in (window.copy(), copy.copy(window), copy.deepcopy(window)):
        copied.append(frame(1))
        assert_same(list(copied), list(frame([7, 1])))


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
