import copy
import pickle

import numpy as np
import pytest

from fastframes import FrameStack, LazyFrames
from tests.wrappers.envs import (
    assert_same,
    counter,
    each_library,
    ended,
    frame,
    reset,
    script,
    version,
    window,
)

pytestmark = each_library


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("padding", [None, 0, 42])
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(("lazy", "compress"), [(True, True), (True, False), (False, True)])
def test_kept_stacks_hold_their_episodes_frames(library, nested, padding, size, lazy, compress):
    inner = counter(library, nested=nested)
    given = {None: "reset", 0: "zero", 42: frame(42, nested)}[padding]
    env = FrameStack(inner, size, compress, padding=given, lazy=lazy)
    kept = [(reset(env), inner.number)]
    for _ in range(25):
        result = env.step(0)
        kept.append((result[0], inner.number))
        if ended(result):
            kept.append((reset(env), inner.number))
    for obs, newest in kept:
        expected = frame(window(newest, size, padding), nested)
        assert type(obs["image"] if nested else obs) is (LazyFrames if lazy else np.ndarray)
        assert_same(obs, expected)
        assert env.observation_space.contains(expected)


def test_is_the_librarys_wrapper_and_speaks_its_convention(library):
    plain, env = counter(library), FrameStack(counter(library))
    assert isinstance(env, library.Wrapper)
    assert isinstance(env, FrameStack)
    assert env.framestack == 4
    assert env.observation_space == library.spaces.Box(0, 10**6, (4, 2, 3), np.int32)
    arguments = {"seed": 3} if plain.modern else {"seed": 3, "return_info": True}
    assert env.reset(**arguments)[1] == plain.reset(**arguments)[1] == {"seed": 3}
    for _ in range(5):
        assert env.step(1)[1:] == plain.step(1)[1:]


def test_wraps_a_registered_environment_under_other_wrappers(library):
    arguments = {"disable_env_checker": True} if version(library) >= (0, 24) else {}
    env = FrameStack(library.make("CartPole-v1", **arguments), 2)
    env = library.wrappers.TimeLimit(env, 3)
    env.reset(seed=0)
    results = [env.step(0) for _ in range(3)]
    assert [ended(result) for result in results] == [False, False, True]
    assert_same(results[2][0][0], results[1][0][1])


def test_a_tuple_observation_is_not_taken_for_obs_and_info(library):
    spaces = library.spaces
    space = spaces.Tuple([spaces.Discrete(9), spaces.Dict({"a": spaces.Discrete(9)})])
    env = FrameStack(script(library, space, [(1, {"a": 2})]), 2)
    assert_same(reset(env), (np.array([1, 1]), {"a": np.array([2, 2])}))


def test_zero_padding_stays_inside_the_space(library):
    low, high = np.float32([1, -5, -5]), np.float32([5, 5, -2])
    first = np.float32([3, 3, -3])
    env = FrameStack(script(library, library.spaces.Box(low, high), [first]), 2, padding="zero")
    assert_same(reset(env), np.float32([[1, 0, -2], first]))


def test_discrete_spaces_are_stacked_too(library):
    spaces = library.spaces
    parts = [spaces.Discrete(3, start=2), spaces.MultiDiscrete([4, 5]), spaces.MultiBinary(2)]
    first = (4, np.array([3, 4]), np.int8([1, 1]))
    env = FrameStack(script(library, spaces.Tuple(parts), [first]), 2, padding="zero", lazy=False)
    obs = reset(env)
    assert_same(obs, (np.array([2, 4]), np.array([[0, 0], [3, 4]]), np.int8([[0, 0], [1, 1]])))
    for part, space in zip(obs, env.observation_space, strict=True):
        assert space.contains(part)
        assert not space.contains(part + 1)


def test_writing_to_a_result_changes_no_other(library):
    env = FrameStack(counter(library), 2, lazy=False)
    reset(env)[...] = 0
    assert_same(env.step(0)[0], frame([7, 8]))


def test_kept_stacks_share_their_frames(library):
    env = FrameStack(counter(library, lengths=[2000]))
    kept = [reset(env)] + [env.step(0)[0] for _ in range(1000)]
    for obs in kept:
        np.asarray(obs)
    assert len({id(held) for obs in kept for held in obs._shared_frames}) == 1001


def test_step_before_reset_is_refused_without_moving_the_environment(library):
    env = FrameStack(counter(library), 2)
    with pytest.raises(library.error.ResetNeeded, match=r"FrameStack\.step was called before"):
        env.step(0)
    assert env.unwrapped.log == []
    assert_same(reset(env), frame([7, 7]))


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (np.zeros(3, np.uint8), ValueError, r"has shape \(3,\), but .* declares \(2,\)"),
        (np.zeros(2, np.float64), TypeError, "has dtype float64, but had uint8 at reset"),
    ],
)
def test_a_refused_frame_leaves_the_stack_as_it_was(library, nested, bad, error, message):
    box = library.spaces.Box(0, 9, (2,), np.uint8)
    good = np.uint8([[1, 1], [2, 2]])
    space, shown, expected = box, [good[0], bad, good[1]], good
    if nested:
        space, expected = library.spaces.Tuple([box, box]), (good, good)
        shown = [(good[0], good[0]), (good[1], bad), (good[1], good[1])]
    env = FrameStack(script(library, space, shown), 2)
    reset(env)
    with pytest.raises(error, match=message):
        env.step(0)
    assert_same(env.step(0)[0], expected)


def test_a_refused_reset_needs_another(library):
    shown = [frame(1), frame(2)[0], frame(3)]
    env = FrameStack(script(library, counter(library).observation_space, shown), 2)
    reset(env)
    with pytest.raises(ValueError, match="has shape"):
        reset(env)
    with pytest.raises(library.error.ResetNeeded):
        env.step(0)
    assert_same(reset(env), frame([3, 3]))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"framestack": 0}, ValueError, "framestack must be at least 1, but is 0"),
        ({"framestack": 1025}, ValueError, "at most 1024, but is 1025"),
        ({"framestack": 2.0}, TypeError, "framestack must be an integer, but is 2.0"),
        ({"padding": "same"}, ValueError, "padding must be .* not 'same'"),
        ({"padding": np.zeros(3)}, ValueError, r"padding has shape \(3,\)"),
        ({"padding": np.full((2, 3), 0.5)}, ValueError, "int32 cannot hold"),
    ],
)
def test_bad_arguments_are_named(library, arguments, error, message):
    with pytest.raises(error, match=message):
        FrameStack(counter(library), **arguments)


def test_what_cannot_be_stacked_is_named(library):
    with pytest.raises(TypeError, match="gym or Gymnasium environment, not str"):
        FrameStack("CartPole-v1")
    space = library.spaces.Dict({"words": library.Space()})
    with pytest.raises(TypeError, match=r"observation_space\['words'\]"):
        FrameStack(script(library, space, []))


def test_a_stack_past_the_size_limit_is_refused_at_once(library):
    space = library.spaces.Box(0, 255, (1 << 19,), np.uint8)
    with pytest.raises(ValueError, match="256 MiB"):
        FrameStack(script(library, space, []), 1024)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_alone(library, clone):
    inner = counter(library)
    env = FrameStack(inner, 3)
    reset(env)
    env.step(0)
    twin = clone(env)
    assert type(twin) is type(env)
    for each in (twin, env):
        assert_same(each.step(0)[0], frame([7, 8, 9]))


def test_a_subclass_may_have_its_own_constructor(library):
    class Pair(FrameStack):
        def __init__(self, name):
            super().__init__(counter(library), 2)
            self.name = name

    env = Pair("pair")
    assert isinstance(env, Pair)
    assert isinstance(env, library.Wrapper)
    assert_same(reset(env), frame([7, 7]))
