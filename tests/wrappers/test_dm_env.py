"""`FrameStack` and `RecordTransitions` on dm_env's environments."""

import copy

import dm_env
import numpy as np
import pytest
from dm_env import specs

from fastframes import FrameStack, RecordTransitions, ReplayBuffer
from tests.support import assert_same, in_subprocess


class Counting(dm_env.Environment):
    """Episodes of three steps, which end in turn by termination and by a time limit."""

    def __init__(self):
        self.count, self.screen, self.is_over = np.array(-1), np.zeros(2, np.uint8), True

    def observation_spec(self):
        return {"count": specs.Array((), int), "screen": specs.BoundedArray((2,), np.uint8, 1, 99)}

    def action_spec(self):
        return specs.DiscreteArray(2)

    def reset(self):
        self.count[...], self.is_over = (self.count // 10 + 1) * 10, False
        return dm_env.restart(self._observe())

    def step(self, action):
        if self.is_over:
            return self.reset()
        self.count += 1
        self.is_over = self.count % 10 == 3
        if not self.is_over:
            return dm_env.transition(1.0, self._observe(), discount=0.5)
        ending = dm_env.truncation if self.count // 10 % 2 else dm_env.termination
        return ending(1.0, self._observe())

    def _observe(self):
        self.screen[:] = self.count + 1
        return {"count": self.count, "screen": self.screen}


@pytest.mark.parametrize("resets", [False, True])
def test_stacks_and_transitions_are_the_true_ones(resets):
    buffer = ReplayBuffer(99, n_step=3, gamma=1)
    env = RecordTransitions(FrameStack(Counting(), 2), buffer)
    assert isinstance(env, dm_env.Environment)
    while len(buffer) < 6:
        time_step = env.step(1)
        for key, spec in env.observation_spec().items():
            spec.validate(time_step.observation[key])
        if resets and time_step.last():
            env.reset()
    batch = buffer.get(range(6), n_step=1)
    assert batch.obs["count"].tolist() == [[0, 0], [0, 1], [1, 2], [10, 10], [10, 11], [11, 12]]
    assert batch.next_obs["screen"][:, 1, 0].tolist() == [2, 3, 4, 12, 13, 14]
    assert (batch.terminated.nonzero()[0], batch.truncated.nonzero()[0]) == (2, 5)
    returns = buffer.get([0, 3])
    assert (returns.reward.tolist(), returns.discount.tolist()) == ([1.75, 1.75], [0, 0.25])


def test_padding_copies_and_what_is_passed_on():
    env = FrameStack(Counting(), 3, padding="zero", lazy=False)
    env.reset()
    assert env.step(0).observation["screen"].tolist() == [[1, 1], [1, 1], [2, 2]]
    twin = copy.deepcopy(env)
    assert_same(twin.step(0).observation, env.step(0).observation)
    assert (env.action_spec().num_values, env.is_over) == (2, False)


def test_a_reward_and_a_discount_with_an_axis_are_stored_as_numbers():
    class WithAxes(Counting):
        def step(self, action):
            return super().step(action)._replace(reward=np.ones(1), discount=np.full(1, 0.5))

    env = RecordTransitions(WithAxes(), ReplayBuffer(9, gamma=1))
    env.reset()
    env.step(0)
    batch = env.buffer.get([0])
    assert (batch.reward.tolist(), batch.discount.tolist()) == ([1], [0.5])


def test_an_observation_that_is_unlike_its_spec_is_refused():
    inner = Counting()
    inner.screen = np.zeros(2, np.float32)
    with pytest.raises(ValueError, match=r"observation\['screen'\] is float32 .* observation_spec"):
        FrameStack(inner).reset()


def play_dm_control():
    from dm_control import suite
    from dm_control.suite.wrappers import pixels

    def make():
        env = suite.load("cartpole", "swingup", task_kwargs={"random": 0, "time_limit": 0.1})
        return pixels.Wrapper(env, pixels_only=False, render_kwargs={"height": 32, "width": 32})

    buffer, plain, truth = ReplayBuffer(99), make(), []
    env = RecordTransitions(FrameStack(make(), 3), buffer)
    for action in np.linspace(-1, 1, 25)[:, None]:
        ours, theirs = env.step(action), plain.step(action)
        assert (type(ours.observation), ours[:3]) == (type(theirs.observation), theirs[:3])
        if not theirs.first():
            truth.append(copy.deepcopy(theirs))
    batch = buffer.get(buffer.ids)
    for key in "pixels", "position", "velocity":
        assert_same(batch.next_obs[key][:, -1], np.stack([step.observation[key] for step in truth]))
    assert batch.truncated.tolist() == [step.last() for step in truth]
    assert (batch.terminated.any(), len(buffer.episodes())) == (False, 3)
    env.physics.free()
    plain.physics.free()


@pytest.mark.release
def test_dm_control():
    in_subprocess(play_dm_control, env={"MUJOCO_GL": "osmesa"})
