"""Against `FrameStackObservation` of the installed Gymnasium 1.x."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import FrameStackObservation as Original

from fastframes.compat.gymnasium import FrameStackObservation
from tests.wrappers.envs import (
    assert_lockstep,
    assert_same,
    assert_same_failure,
    counter,
    frame,
    script,
)

BOX = spaces.Box(0, 255, (3, 2), np.uint8)
SPACES = {
    "box": BOX,
    "box-away-from-zero": spaces.Box(np.float32([1, -4]), np.float32([2, -3])),
    "scalar-box": spaces.Box(0, 1, ()),
    "discrete": spaces.Discrete(5, start=-2),
    "multi-discrete": spaces.MultiDiscrete([3, 4], start=[1, -1]),
    "multi-binary": spaces.MultiBinary((2, 2)),
    "nested": spaces.Dict(b=spaces.Tuple([BOX, spaces.Discrete(3)]), a=spaces.Dict(c=BOX)),
    "text": spaces.Text(5),
    "sequence": spaces.Sequence(BOX),
    "graph": spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3)),
    "one-of": spaces.OneOf([BOX, spaces.Discrete(3)]),
    "mixed": spaces.Dict(image=BOX, words=spaces.Text(5)),
}


def both(make, *arguments, **keywords):
    return [cls(make(), *arguments, **keywords) for cls in (FrameStackObservation, Original)]


@pytest.mark.parametrize("name", SPACES)
@pytest.mark.parametrize("padding", ["reset", "zero", "given"])
@pytest.mark.parametrize("size", [1, 3])
def test_lockstep_in_every_space(name, padding, size):
    space = SPACES[name]
    space.seed(0)
    given, *shown = (space.sample() for _ in range(60))
    ours, theirs = both(
        lambda: script(gymnasium, space, shown, lengths=(5, 1, 3)),
        size,
        padding_type=given if padding == "given" else padding,
    )
    assert_same(ours.step(0), theirs.step(0))
    assert_lockstep(ours, theirs, steps=30, seed=1)
    assert (ours.stack_size, ours.padding_type) == (theirs.stack_size, theirs.padding_type)
    assert_same(ours.padding_value, theirs.padding_value)
    assert_same(list(ours.obs_queue), list(theirs.obs_queue))


def test_observations_are_cast_to_the_space():
    shown = list(np.random.default_rng(0).random((60, 2)))
    shown[3], shown[4] = np.float32([0, 1]), [0.25, 0.5]
    space = spaces.Box(0, 1, (2,))
    assert_lockstep(*both(lambda: script(gymnasium, space, shown, lengths=[7]), 3))


def test_a_stack_past_the_native_limit_still_works():
    assert_lockstep(*both(lambda: gymnasium.make("CartPole-v1"), 1025), steps=70, seed=0)


@pytest.mark.parametrize(
    ("size", "padding"), [(0, "zero"), (2.0, "zero"), (True, "zero"), (2, "x"), (2, np.zeros(5))]
)
def test_bad_arguments_raise_the_originals_types(size, padding):
    assert_same_failure(
        lambda: FrameStackObservation(counter(gymnasium), size, padding_type=padding),
        lambda: Original(counter(gymnasium), size, padding_type=padding),
    )


@pytest.mark.parametrize("bad", [np.zeros(3, np.uint8), np.zeros((3, 2))])
def test_bad_frames_raise_the_originals_types(bad):
    ours, theirs = both(lambda: script(gymnasium, BOX, [BOX.low, bad]), 2)
    assert_same(ours.reset(), theirs.reset())
    assert_same_failure(lambda: ours.step(0), lambda: theirs.step(0))


def test_step_before_reset_raises_the_originals_type():
    ours, theirs = both(lambda: gymnasium.make("CartPole-v1"), 2)
    assert_same_failure(lambda: ours.step(0), lambda: theirs.step(0))


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("size", [3, 1025])
def test_an_environment_may_reuse_its_array(nested, size):
    env = FrameStackObservation(counter(gymnasium, nested=nested), size)
    kept = [env.reset()[0], env.step(0)[0], env.step(0)[0]]
    ends = ([7, 7], [7, 8], [8, 9])
    assert_same(kept, [frame([7] * (size - 2) + end, nested) for end in ends])


def test_check_env_specs_and_copies():
    env, theirs = both(lambda: gymnasium.make("CartPole-v1"), 3, padding_type="zero")
    assert isinstance(env, Original)
    check_env(env, skip_render_check=True)
    for twin in (gymnasium.make(env.spec), copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert type(twin) is FrameStackObservation
        assert_lockstep(twin, theirs, steps=100, seed=0)
