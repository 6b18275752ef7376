"""Against the `FrameStack` of each installed library that has one."""

import pickle

import numpy as np
import pytest

import fastframes
from fastframes.compat.gym import FrameStack, LazyFrames
from tests.wrappers.envs import (
    LIBRARIES,
    assert_lockstep,
    assert_same,
    assert_same_failure,
    copying,
    counter,
    frame,
    reset,
    script,
    version,
)

pytestmark = pytest.mark.parametrize(
    "library", [each for each in LIBRARIES if version(each) < (1, 0)], ids=lambda m: m.__name__
)


def both(library, make, *arguments, **keywords):
    return [
        cls(make(), *arguments, **keywords) for cls in (FrameStack, library.wrappers.FrameStack)
    ]


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("compress", [False, True])
def test_lockstep(library, size, compress):
    ours, theirs = both(library, lambda: copying(counter(library)), size, compress)
    assert isinstance(ours, library.ObservationWrapper)
    assert_lockstep(ours, theirs)
    assert_lockstep(ours, theirs, seed=1, return_info=True)
    for name in ("num_stack", "lz4_compress"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert_same(list(ours.frames), list(theirs.frames))
    assert ours.frames.maxlen == size
    assert_same(ours.observation(None), np.stack(theirs.frames))


def test_lockstep_on_a_registered_environment(library):
    arguments = {"disable_env_checker": True} if version(library) >= (0, 24) else {}
    ours, theirs = both(library, lambda: library.make("CartPole-v1", **arguments), 4)
    assert_lockstep(ours, theirs, steps=100, seed=0)
    if library.__name__ == "gymnasium":
        assert_lockstep(library.make(ours.spec), theirs, steps=100, seed=0)


@pytest.mark.parametrize("five_values", [False, True])
@pytest.mark.parametrize("new_step_api", [False, True])
def test_new_step_api_belongs_to_one_version(library, five_values, new_step_api):
    def make(cls):
        return cls(copying(counter(library, five_values=five_values)), 2, new_step_api=new_step_api)

    original = library.wrappers.FrameStack
    if version(library) == (0, 25):
        assert_lockstep(make(FrameStack), make(original))
    else:
        assert_same_failure(lambda: make(FrameStack), lambda: make(original))


def test_frames_need_not_match_the_space_or_each_others_dtype(library):
    space = library.spaces.Box(0, 1, (9,), np.float32)
    shown = [np.zeros(2, np.int32), np.full(2, 0.1), np.ones(2, np.float32), np.full(2, 0.3)]
    ours, theirs = both(library, lambda: script(library, space, shown), 3)
    assert_same(reset(ours), reset(theirs))
    for _ in shown[1:]:
        assert_same(ours.step(0), theirs.step(0))


def test_failures_have_the_originals_types(library):
    original = library.wrappers.FrameStack
    for nested, size in ((True, 2), (False, -1), (False, 2.5), (False, "2")):
        assert_same_failure(
            *(
                lambda c=c, n=nested, s=size: c(counter(library, nested=n), s)
                for c in (FrameStack, original)
            )
        )
    for make in (lambda: counter(library), lambda: library.make("CartPole-v1")):
        ours, theirs = both(library, make, 2)
        assert_same_failure(lambda e=ours: e.step(0), lambda e=theirs: e.step(0))


def test_an_environment_may_reuse_its_array(library):
    env = FrameStack(counter(library), 3)
    kept = [reset(env), env.step(0)[0], env.step(0)[0]]
    assert_same(kept, [frame(numbers) for numbers in ([7, 7, 7], [7, 7, 8], [7, 8, 9])])
    assert {type(obs) for obs in kept} == {LazyFrames}


@pytest.mark.parametrize("compress", [False, True])
def test_lazy_frames_read_as_the_originals(library, compress):
    frames = list(frame([1, 2, 3]))
    ours = LazyFrames(frames, lz4_compress=compress)
    theirs = library.wrappers.LazyFrames(frames, lz4_compress=compress)
    for each in (ours, pickle.loads(pickle.dumps(ours))):
        for name in ("frame_shape", "shape", "dtype", "lz4_compress"):
            assert getattr(each, name) == getattr(theirs, name)
        for index in (0, -1, slice(1, None), slice(None, None, -1)):
            assert_same(each[index], theirs[index])
    assert len(ours) == len(theirs)
    assert_same(ours == frame(2), theirs == frame(2))
    assert_same_failure(lambda: ours[3], lambda: theirs[3])
    assert_same(fastframes.stack([ours, ours]), frame([[1, 2, 3]] * 2))
