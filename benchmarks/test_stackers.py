"""A stacker's step, with `np.asarray` of its observation, on the ten games."""

from functools import partial

import pytest

from .stackers import GymEnv, SB3Env, Stacking
from .survey import split
from .timing import OURS, race
from .workers import each, started, timers

pytestmark = pytest.mark.raced


def _stacker(path, **options):
    return partial(Stacking, path=path, **options)


_GYM_LZ4 = "gym lz4_compress"
_FRAME_STACKS = {
    _GYM_LZ4: _stacker("gym.wrappers.FrameStack", env=GymEnv, lz4_compress=True),
    "Gymnasium": _stacker("gymnasium.wrappers.FrameStackObservation"),
    "gym": _stacker("gym.wrappers.FrameStack", env=GymEnv),
    OURS: _stacker("fastframes.FrameStack"),
}

_SB3 = "sb3.VecFrameStack", "SB3", "stable_baselines3.common.vec_env.VecFrameStack"
_GYM = "gym.FrameStack", "gym", "gym.wrappers.FrameStack"
# The drop-in, the original's name and path, and the arguments of both.
_DROP_INS = {
    "genrl": (
        *("genrl.FrameStack", "a stand-in", "benchmarks.stackers.genrl_stand_in"),
        {"env": GymEnv},
    ),
    "baselines": (
        *("baselines.FrameStack", "a stand-in", "benchmarks.stackers.baselines_stand_in"),
        {"env": GymEnv, "shape": (84, 84, 1)},
    ),
    "gym": (*_GYM, {"env": GymEnv}),
    "gym, lz4_compress": (*_GYM, {"env": GymEnv, "lz4_compress": True}),
    "gymnasium": (
        *("gymnasium.FrameStackObservation", "Gymnasium"),
        *("gymnasium.wrappers.FrameStackObservation", {}),
    ),
    "sb3, 1 environment": (*_SB3, {"env": SB3Env, "shape": (1, 84, 84, 1)}),
    "sb3, 8 environments": (*_SB3, {"env": SB3Env, "shape": (8, 84, 84, 1)}),
}


def test_dropped(benchmark, source, add_game):
    with started(_FRAME_STACKS, source) as workers:
        each(workers, "check")
        ours, peers = race(benchmark, timers(workers, "dropping"))
    add_game("FrameStack, observations dropped: step", "us", ours, peers, ratio=3)


def test_kept(benchmark, source, transitions, add_game):
    with started(_FRAME_STACKS, source) as workers:
        each(workers, "check")
        memory = each(workers, "memory", transitions)
        time, times = race(benchmark, timers(workers, "keeping"))
    title = "FrameStack, observations kept compressed"
    peers, asides = split(times, [_GYM_LZ4])
    add_game(f"{title}: step", "us", time, peers, ratio=4, asides=asides)
    peers, asides = split(memory, [_GYM_LZ4])
    add_game(f"{title}: memory", "B", memory[OURS], peers, ratio=3, asides=asides)


@pytest.mark.parametrize("name", _DROP_INS)
def test_drop_in(benchmark, source, add_game, name):
    drop_in, label, original, options = _DROP_INS[name]
    paths = {OURS: f"fastframes.compat.{drop_in}", label: original}
    with started(
        {key: _stacker(path, **options) for key, path in paths.items()}, source
    ) as workers:
        each(workers, "check")
        ours, peers = race(benchmark, timers(workers, "dropping"), rounds=5)
    add_game(f"Drop-in stacker for {name}: step", "us", ours, peers, ratio=1)
