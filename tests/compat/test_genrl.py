"""GenRL does not install, so its behaviour is spelled out."""

import numpy as np
import pytest

from fastframes.compat.genrl import FrameStack, LazyFrames
from tests.wrappers.envs import assert_same, counter, each_library, frame, version, window


@each_library
@pytest.mark.parametrize("compress", [False, True])
def test_arrays_with_a_leading_one_and_four_values(library, compress):
    inner = counter(library)
    env = FrameStack(inner, framestack=3, compress=compress)
    assert isinstance(env, library.Wrapper)
    assert env.framestack == 3
    assert env.observation_space == library.spaces.Box(0, 10**6, (3, 2, 3), np.int32)
    kept = [(env.reset(), inner.number)]
    for _ in range(20):
        obs, reward, done, info = env.step(1)
        *_, true_reward, _, terminated, truncated = inner.log[-1]
        assert (reward, done, info["time"]) == (true_reward, terminated or truncated, inner.time)
        assert info.get("TimeLimit.truncated", False) == truncated
        kept.append((obs, inner.number))
        if done:
            kept.append((env.reset(), inner.number))
    for obs, newest in kept:
        assert type(obs) is np.ndarray
        assert_same(obs, frame([window(newest, 3)]))


@each_library
def test_seed_decides_the_next_reset(library):
    arguments = {"disable_env_checker": True} if version(library) >= (0, 24) else {}
    env = FrameStack(library.make("CartPole-v1", **arguments))
    env.seed(5)
    first, second = env.reset(), env.reset()
    env.seed(5)
    assert first.shape == (1, 4, 4)
    assert_same(env.reset(), first)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("compress", [False, True])
def test_lazy_frames(compress):
    dense = frame([1, 2, 3])
    lazy = LazyFrames(list(dense), compress=compress)
    assert (lazy.shape, len(lazy)) == ((3, 2, 3), 3)
    assert_same(lazy[1:, ..., 0], dense[1:, ..., 0])
    assert_same(lazy == dense[1], dense == dense[1])
