import contextlib
import copy
import functools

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
from tests.wrappers.envs import assert_same, assert_same_failure, counter, frame, script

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


@pytest.mark.long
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


@pytest.mark.filterwarnings("error")
def test_only_a_time_limit_needs_a_terminal_observation():
    class Forgets(vec_env.VecExtractDictObs):
        def step_wait(self):
            result = super().step_wait()
            del result[3][0]["terminal_observation"]
            return result

    envs = VecFrameStack(Forgets(scripted(KEYED, [(1,)]), "vector"), 2)
    envs.reset()
    assert not envs.step([0])[0][0, :2].any()
    with pytest.raises(ValueError, match=r"time limit .*terminal_observation"):
        envs.step([0])


FORKED = functools.partial(vec_env.SubprocVecEnv, start_method="fork")


@pytest.mark.parametrize("vector", [vec_env.DummyVecEnv, FORKED], ids=["dummy", "subproc"])
@pytest.mark.parametrize("key", [None, "a"])
def test_a_box_of_one_value_may_be_a_bare_float(vector, key):
    space, shown = spaces.Box(0, 9, (1,)), [1.0, 2.0, 3.0, 4.0]
    if key:
        space, shown = spaces.Dict({key: space}), [{key: number} for number in shown]
    make = functools.partial(script, gymnasium, space, shown, lengths=[2])
    with contextlib.closing(VecFrameStack(vector([make] * 2), 3)) as envs:
        envs.reset()
        envs.step([0, 0])
        obs, _, _, infos = envs.step([0, 0])
    final = infos[1]["terminal_observation"]
    assert_same(final[key] if key else final, np.float32([1, 2, 3]))
    assert_same(obs[key] if key else obs, np.float32([[0, 0, 4]] * 2))


def test_a_final_frame_that_its_reset_overwrites_is_kept_or_refused():
    make = functools.partial(counter, gymnasium, lengths=[1])  # The second end is a time limit.
    envs = VecFrameStack(vec_env.DummyVecEnv([make]), 2)
    envs.reset()
    assert_same(envs.step([0])[3][0]["terminal_observation"], np.hstack(frame([7, 8])))
    with contextlib.closing(VecFrameStack(FORKED([make]), 2)) as envs:
        envs.reset()
        envs.step([0])
        with pytest.raises(ValueError, match="reuses its array"):
            envs.step([0])


def test_a_workers_still_screen_is_no_overwritten_frame():
    moving = [KEYED.sample() for _ in range(7)]
    shown = [{**each, "first": moving[0]["first"]} for each in moving]
    make = functools.partial(script, gymnasium, KEYED, shown, lengths=[1])
    with contextlib.closing(VecFrameStack(FORKED([make]), 2)) as envs:
        envs.reset()
        envs.step([0])
        final = envs.step([0])[3][0]["terminal_observation"]
    assert_same(final["first"], np.concatenate([moving[0]["first"]] * 2))


@pytest.mark.parametrize("space", [LAST, KEYED])
@pytest.mark.parametrize("inside", [vec_env.VecCheckNan, vec_env.VecNormalize])
def test_a_copy_in_mid_episode_goes_on_alone(space, inside):
    copies = map(copy.deepcopy, [space] * 2)  # VecNormalize changes a Dict in place.
    envs, untouched = (VecFrameStack(inside(scripted(each)), 3) for each in copies)
    for each in (envs, untouched):
        each.reset()
        each.step([0] * 3)
    twin = copy.deepcopy(envs)
    envs.step([0] * 3)
    envs.reset()
    for _ in range(6):
        assert_same(twin.step([0] * 3), untouched.step([0] * 3))


def test_a_write_to_the_stacks_is_not_lost_in_silence():
    with pytest.raises(ValueError, match="read-only"):
        VecFrameStack(scripted(VECTOR), 2).stacked_obs.stacked_obs[...] = 1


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
