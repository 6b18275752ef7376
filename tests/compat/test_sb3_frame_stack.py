import copy

import ale_py
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common import env_checker, vec_env
from stable_baselines3.common.env_util import make_atari_env

from fastframes import FrameStack
from fastframes.compat.baselines import make_atari, wrap_deepmind
from fastframes.compat.gymnasium import FrameStackObservation
from fastframes.compat.sb3 import VecFrameStack
from tests.wrappers.envs import assert_same, assert_same_failure, script

gymnasium.register_envs(ale_py)

LAST = spaces.Box(0, 255, (6, 5, 3), np.uint8)
FIRST = spaces.Box(0, 255, (2, 6, 5), np.uint8)
VECTOR = spaces.Box(np.float32([-1, 0]), np.float32([1, 5]))
KEYED = spaces.Dict(first=FIRST, last=LAST, vector=VECTOR)


def scripted(space, lengths=((5, 1, 3), (1, 1, 6), (4,))):
    def make(each):
        space.seed(sum(each))
        return script(gymnasium, space, [space.sample() for _ in range(80)], lengths=each)

    return vec_env.DummyVecEnv([lambda each=each: make(each) for each in lengths])


def assert_vec_lockstep(ours, theirs, steps):
    assert ours.observation_space == theirs.observation_space
    played = [], []
    for envs, results in zip((ours, theirs), played, strict=True):
        for step in range(steps):
            actions = np.full(envs.num_envs, 1 + step % 2)
            result = envs.reset() if step in (0, 17) else envs.step(actions)
            for info in result[3] if isinstance(result, tuple) else ():
                info.get("episode", {}).pop("t", None)  # The wall clock.
            # SB3 overwrites what it returned. Ours must not, so it is kept as it is.
            results.append(result if envs is ours else copy.deepcopy(result))
    assert_same(*played)
    assert sum(result[2].sum() for result in played[1] if isinstance(result, tuple)) > 2


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize(
    ("space", "order"),
    [
        (LAST, None),
        (FIRST, None),
        (LAST, "first"),
        (FIRST, "last"),
        (VECTOR, None),
        (VECTOR, "first"),
        (KEYED, None),
        (KEYED, {"first": "last", "last": None, "vector": "first"}),
    ],
)
def test_lockstep(space, order, size):
    ours = VecFrameStack(scripted(space), size, order)
    assert isinstance(ours, vec_env.VecFrameStack)
    assert_vec_lockstep(ours, vec_env.VecFrameStack(scripted(space), size, order), 30)


def test_lockstep_on_atari():
    ours, theirs = (
        cls(make_atari_env("BreakoutNoFrameskip-v4", 2, seed=0), 4)
        for cls in (VecFrameStack, vec_env.VecFrameStack)
    )
    assert_vec_lockstep(ours, theirs, 120)
    assert_same(ours.stacked_obs.stacked_obs, theirs.stacked_obs.stacked_obs)


def test_a_stack_past_the_native_limit_still_works():
    ours, theirs = (cls(scripted(VECTOR), 1025) for cls in (VecFrameStack, vec_env.VecFrameStack))
    ours.reset(), theirs.reset()
    assert_same(ours.step([0] * 3), theirs.step([0] * 3))


def test_an_episode_that_ends_at_its_first_step():
    shown = np.float32([[[1] * 4], [[2] * 4], [[9] * 4]])
    env = script(gymnasium, spaces.Box(0, 9, (1, 4)), shown, lengths=[1])
    envs = VecFrameStack(vec_env.DummyVecEnv([lambda: env]), 2, "first")
    envs.reset()[...] = 5
    obs, _, _, (info,) = envs.step([0])
    assert_same(info["terminal_observation"], shown[:2, 0])
    assert_same(obs, np.float32([[[0] * 4, [9] * 4]]))


def test_an_end_with_no_terminal_observation_warns():
    inner = scripted(VECTOR, [(1,)])
    step_wait = inner.step_wait
    inner.step_wait = lambda: (*step_wait()[:3], [{}])
    envs = VecFrameStack(inner, 2)
    envs.reset()
    with pytest.warns(UserWarning, match="without terminal_observation"):
        assert not envs.step([0])[0][0, :2].any()


@pytest.mark.parametrize(
    ("space", "order"),
    [
        (spaces.Discrete(3), None),
        (spaces.Dict(a=spaces.Discrete(3)), None),
        (LAST, "middle"),
        (LAST, {"a": "last"}),
    ],
)
def test_bad_arguments_raise_the_originals_types(space, order):
    assert_same_failure(
        lambda: VecFrameStack(scripted(space), 2, order),
        lambda: vec_env.VecFrameStack(scripted(space), 2, order),
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: FrameStackObservation(gymnasium.make("CartPole-v1"), 4),
        lambda: FrameStack(gymnasium.make("CartPole-v1"), lazy=False),
        lambda: wrap_deepmind(make_atari("PongNoFrameskip-v4")),
    ],
)
def test_sb3s_check_env_passes(make):
    env_checker.check_env(make())
