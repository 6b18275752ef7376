"""Baselines does not install, so its behaviour is spelled out."""

import pickle

import numpy as np
import pytest

from fastframes.compat.baselines import FrameStack, LazyFrames
from tests.wrappers.envs import (
    assert_same,
    counter,
    each_library,
    ended,
    frame,
    reset,
    script,
    window,
)


@each_library
def test_frames_are_joined_on_the_last_axis(library):
    inner = counter(library)
    env = FrameStack(inner, 3)
    assert env.k == 3
    assert env.observation_space == library.spaces.Box(0, 10**6, (2, 9), np.int32)
    kept = {7: reset(env)}
    for _ in range(20):
        result = env.step(0)
        kept[inner.number] = result[0]
        if ended(result):
            kept[inner.number] = reset(env)
    for newest, obs in kept.items():
        assert type(obs) is LazyFrames
        assert_same(obs, np.concatenate(frame(window(newest, 3)), axis=-1))


@each_library
def test_channels_and_their_bounds_stay_in_order(library):
    space = library.spaces.Box(np.uint8([[[0, 1, 2]]]), np.uint8([[[7, 8, 9]]]), dtype=np.uint8)
    env = FrameStack(script(library, space, np.uint8([[[[1, 2, 3]]], [[[4, 5, 6]]]])), 2)
    reset(env)
    assert_same(env.step(0)[0], np.uint8([[[1, 2, 3, 4, 5, 6]]]))
    assert env.observation_space.high.ravel().tolist() == [7, 8, 9, 7, 8, 9]


@each_library
def test_scalars_have_no_axis_to_join(library):
    with pytest.raises(ValueError, match=r"shape \(\)"):
        FrameStack(script(library, library.spaces.Box(0, 1, ()), []), 2)


def test_lazy_frames_have_rows_and_channels():
    frames = np.random.default_rng(0).integers(256, size=(4, 5, 6, 2), dtype=np.uint8)
    dense = np.concatenate(frames, axis=-1)
    lazy = pickle.loads(pickle.dumps(LazyFrames(list(frames))))
    assert (len(lazy), lazy.count(), lazy.shape) == (5, 8, (5, 6, 8))
    assert_same(lazy[2], dense[2])
    assert_same(lazy.frame(3), dense[..., 3])
    assert_same(np.array(lazy, copy=False), dense)
    assert_same(np.array(lazy, np.float32, copy=False), dense.astype(np.float32))
