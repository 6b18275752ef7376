import copy
import pickle

import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common import buffers

from fastframes.compat import sb3
from tests.compat.sb3_data import ACTIONS, IMAGE, KEYED, assert_same_draws, rows
from tests.wrappers.envs import assert_same, assert_same_failure

FIELDS = "observations actions rewards returns episode_starts values log_probs advantages pos full"


def both(space, envs, size=8):
    name = "DictRolloutBuffer" if space is KEYED else "RolloutBuffer"
    return [getattr(m, name)(size, space, ACTIONS, "cpu", 0.9, 0.8, envs) for m in (sb3, buffers)]


def steps(space, envs, count):
    for obs, _, action, reward, done, _ in rows(space, envs, count):
        value = torch.tensor(action[:, :1], dtype=torch.float32)
        yield obs, action, reward, done, value, -value[:, 0]


def assert_alike(ours, theirs):
    for name in FIELDS.split():
        assert_same(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("envs", [1, 3])
@pytest.mark.parametrize("space", [IMAGE, KEYED, spaces.Discrete(5), spaces.Box(-1, 1, (3,))])
def test_lockstep_over_several_rollouts(space, envs):
    ours, theirs = both(space, envs)
    assert isinstance(ours, type(theirs))
    for count, step in enumerate(steps(space, envs, 24), 1):
        given = copy.deepcopy(step)
        ours.add(*given)
        for array in given[0].values() if space is KEYED else [given[0]]:
            array[...] = 0  # Environments reuse their arrays.
        theirs.add(*step)
        assert_alike(ours, theirs)
        if count == 11:
            ours = pickle.loads(pickle.dumps(ours))
        if count % 8 == 0:
            for buffer in (ours, theirs):
                buffer.compute_returns_and_advantage(step[4], step[3])
            for size in (5, None):
                assert_same_draws(*(lambda b=b, n=size: list(b.get(n)) for b in (ours, theirs)))
            assert_alike(ours, theirs)
            kept = ours.observations, theirs.observations
            ours.reset()
            theirs.reset()
            assert_same(*kept)


def test_sliding_frames_are_stored_once():
    buffer, _ = both(IMAGE, 3, size=200)
    episodes = 3
    for step in steps(IMAGE, 3, 200):
        buffer.add(*step)
        episodes += step[3].sum()
    assert buffer._store.core.stats()["frames"] <= 1.1 * 600 + 4 * episodes
    assert buffer.nbytes > 600 * 30  # The frames are noise.


def test_failures_have_the_originals_types():
    ours, theirs = both(IMAGE, 3, size=1)
    step = next(steps(IMAGE, 3, 1))
    assert_same_failure(lambda: next(ours.get()), lambda: next(theirs.get()))
    short = (step[0][:2], *step[1:])
    assert_same_failure(lambda: ours.add(*short), lambda: theirs.add(*short))
    ours.add(*step)
    theirs.add(*step)
    assert_same_failure(lambda: ours.add(*step), lambda: theirs.add(*step))
    assert_alike(ours, theirs)
    for name, space in (("RolloutBuffer", KEYED), ("DictRolloutBuffer", IMAGE)):
        assert_same_failure(
            *(lambda m=m, n=name, s=space: getattr(m, n)(8, s, ACTIONS) for m in (sb3, buffers))
        )
