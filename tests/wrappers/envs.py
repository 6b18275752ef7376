"""Small environments for every installed version of gym and Gymnasium, and ways to compare them.

`noxfile.py` runs the tests that use `LIBRARIES` once per version.
"""

import importlib
import importlib.util
from collections.abc import Mapping

import numpy as np
import pytest

LIBRARIES = [
    importlib.import_module(name) for name in ("gym", "gymnasium") if importlib.util.find_spec(name)
]
assert LIBRARIES, "these tests need gym or Gymnasium"
each_library = pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library.__name__)


def version(library):
    return tuple(int(part) for part in library.__version__.split(".")[:2])


class Counter:
    """Shows the number `start + 100 * episode + step`, and overwrites the arrays that it returned.

    Episodes take their lengths from `lengths` in turn. Even ones terminate, odd ones are truncated.
    `log` holds each true transition as `(obs, action, reward, next_obs, terminated, truncated)`.
    """

    overwrites = True

    def __init__(self, lengths=(5, 1, 3), start=7, nested=False, five_values=None):
        spaces = self.library().spaces
        self.lengths, self.start, self.nested = lengths, start, nested
        self.modern = version(self.library()) >= (0, 26)
        self.five_values = self.modern if five_values is None else five_values
        self.action_space = spaces.Discrete(3)
        self.observation_space = spaces.Box(0, 10**6, (2, 3), np.int32)
        if nested:
            parts = spaces.Tuple([spaces.Box(0, 10**6, (2,), np.float32), spaces.Discrete(10**6)])
            self.observation_space = spaces.Dict({"image": self.observation_space, "parts": parts})
        self.episode, self.time, self.log = -1, 0, []
        self._image = np.zeros((2, 3), np.int32)

    @property
    def number(self):
        return self.start + 100 * self.episode + self.time

    def observe(self):
        obs = frame(self.number, self.nested)
        if not self.overwrites:
            return obs
        self._image[...] = frame(self.number)
        return {**obs, "image": self._image} if self.nested else self._image

    def reset(self, *, seed=None, options=None, return_info=False):
        self.episode, self.time = self.episode + 1, 0
        obs = self.observe()
        return (obs, {"seed": -1 if seed is None else seed}) if self.modern or return_info else obs

    def step(self, action):
        before = self.number
        self.time += 1
        ended = self.time >= self.lengths[self.episode % len(self.lengths)]
        truncated = ended and self.episode % 2 == 1
        flags, reward = (ended and not truncated, truncated), self.time / 2
        self.log.append((before, int(action), reward, self.number, *flags))
        if self.five_values:
            return self.observe(), reward, *flags, {"time": self.time}
        extra = {"TimeLimit.truncated": True} if truncated else {}
        return self.observe(), reward, ended, {"time": self.time, **extra}

    def library(self):
        return importlib.import_module(type(self).__bases__[1].__module__.split(".")[0])


class Script(Counter):
    """Shows the given observations in turn, whether to `reset` or to `step`."""

    def __init__(self, space, observations, lengths=(10**9,)):
        super().__init__(lengths)
        self.observation_space, self._left = space, list(observations)

    def observe(self):
        return self._left.pop(0)


for _library in LIBRARIES:
    for _base in (Counter, Script):
        _name = f"{_base.__name__}_{_library.__name__}"
        globals()[_name] = type(_name, (_base, _library.Env), {})


def counter(library, **arguments):
    return globals()[f"Counter_{library.__name__}"](**arguments)


def script(library, space, observations, **arguments):
    return globals()[f"Script_{library.__name__}"](space, observations, **arguments)


def copying(env):
    """Stop `env` from overwriting its observations, which the original stackers cannot bear."""
    env.overwrites = False
    return env


def frame(number, nested=False):
    """Return what a `Counter` shows for a number, or stacked for an array of numbers."""
    number = np.asarray(number, np.int64)
    image = (number[..., None, None] * np.arange(1, 7).reshape(2, 3)).astype(np.int32)
    if not nested:
        return image
    pair = (number[..., None] * np.array([1, 0.5])).astype(np.float32)
    return {"image": image, "parts": (pair, number[()])}


def window(newest, size, padding=None, start=7):
    """Return the numbers in the stack that ends with `newest`."""
    first = newest - (newest - start) % 100
    pad = first if padding is None else padding
    return [number if number >= first else pad for number in range(newest - size + 1, newest + 1)]


def reset(env):
    """Reset `env` and return the observation, in any version."""
    result = env.reset()
    return result[0] if env.unwrapped.modern else result


def ended(result):
    return any(result[2:-1])


def assert_same(actual, expected):
    """Compare structure, shapes, dtypes and values. Lazy arrays are read."""
    if isinstance(expected, Mapping):
        assert actual.keys() == expected.keys()
        for key in expected:
            assert_same(actual[key], expected[key])
    elif isinstance(expected, tuple | list) or getattr(expected, "dtype", None) == np.dtype("O"):
        assert type(actual) is type(expected)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs)
    elif expected is None:
        assert actual is None
    else:
        actual, expected = (np.asarray(_decoded(value)) for value in (actual, expected))
        np.testing.assert_array_equal(actual, expected, strict=True)


def _decoded(value):
    # gym's LazyFrames lacks the `copy` argument that NumPy 2 passes.
    return value.__array__() if hasattr(value, "__array__") else value


def assert_same_failure(ours, theirs):
    """Call both: whatever `theirs` raises, `ours` must raise too."""
    with pytest.raises(Exception) as original:
        theirs()
    with pytest.raises(original.type):
        ours()


def assert_lockstep(ours, theirs, steps=40, **reset_arguments):
    """Play both environments alike over several episodes, and compare everything at the end."""
    assert ours.observation_space == theirs.observation_space
    assert ours.observation_space.dtype == theirs.observation_space.dtype
    assert ours.action_space == theirs.action_space
    played = []
    for env in (ours, theirs):
        results = [env.reset(**reset_arguments)]
        for action in np.random.default_rng(0).integers(env.action_space.n, size=steps):
            results.append(env.step(action))
            if ended(results[-1]):
                results.append(env.reset())
        played.append(results)
    assert len(played[1]) > steps + 2, "too few episodes"
    assert_same(*played)
