"""Environments of every kind, by id or by factory, behind the one interface."""

import functools
import pickle
import subprocess
import sys
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation, FrameStackObservation

from fastframes.harness._config.options import Options
from fastframes.harness._envs.factory import EnvFactory

from .toys import Cue, Visitors

MOBILE = ["mobile-small-central-v0", "mobile-small-ma-v0"]


def steps(adapter, count, seed=0):
    """The observations and rewards of seeded random play."""
    for space in adapter.action_spaces.values():
        space.seed(seed)
    played = []
    for _ in range(count):
        turn = adapter.step({agent: adapter.action_spaces[agent].sample() for agent in adapter.obs})
        played.append(({a: np.array(obs).tolist() for a, obs in turn.obs.items()}, turn.rewards))
    return played


def mobile(env_id, **config):
    from mobile_env.scenarios.small import MComSmall

    return MComSmall(gymnasium.spec(env_id).kwargs["config"] | config)


@pytest.mark.parametrize(
    ("env", "agents"),
    [
        ("mobile-small-central-v0", 1),
        ("mobile-small-ma-v0", 5),
        ("mpe/simple_spread-v4", 3),
        ("mpe2/simple_spread_v4", 3),
        ("mpe2:simple_spread_v4", 3),
        ("mpe2:simple_spread", 3),
        (Visitors, 2),
    ],
)
def test_several_agents_are_detected(env, agents):
    factory = pickle.loads(pickle.dumps(EnvFactory(env)))
    assert (factory.multi_agent, len(factory.agents)) == (agents > 1, agents)
    assert len(factory.adapter(Options()).reset(0)) == agents


def test_finding_mobile_env_prints_nothing():
    code = (
        "import os; os.environ.pop('PYGAME_HIDE_SUPPORT_PROMPT', None);"
        "from fastframes.harness._envs.registry import find; find('mobile-small-ma-v0')"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout == b""
    )


def turn_based():
    from mpe2 import simple_spread_v4

    return simple_spread_v4.env()


class Unlisted(Visitors):
    possible_agents = None


class Gatecrashed(Visitors):
    possible_agents = ("host",)


class OneReward(gymnasium.Env):
    observation_space = action_space = spaces.Dict(arm=spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        return {"arm": 0}, {}

    def step(self, action):
        return {"arm": 0}, 1.0, False, False, {}


@pytest.mark.parametrize(
    ("env", "error", "message"),
    [
        ("mobile-small-ma-v1", ValueError, "did you mean 'mobile-small-ma-v0'"),
        ("mpe/simple_sprad-v4", ValueError, "did you mean 'mpe/simple_spread-v4'"),
        ("mpe2:nothing", ValueError, "unknown environment 'nothing'"),
        (turn_based, TypeError, "use its parallel_env"),
        (Unlisted, ValueError, "must list its agents in possible_agents"),
        (Gatecrashed, ValueError, "agent 'guest' is not among those declared"),
        (OneReward, ValueError, "must give a dict of rewards"),
    ],
)
def test_what_cannot_be_played_is_named(env, error, message):
    with pytest.raises(error, match=message):
        adapter = EnvFactory(env).adapter(Options())
        adapter.reset(0)
        steps(adapter, 1)


def test_a_missing_package_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpe2", None)
    with pytest.raises(ImportError, match='"pettingzoo" extra'):
        EnvFactory("mpe/simple_spread-v4")


@pytest.mark.parametrize("env_id", MOBILE)
def test_a_seed_starts_the_episode_of_mobile_envs_own_config(env_id):
    adapter = EnvFactory(env_id).adapter(Options())
    configured = EnvFactory(functools.partial(mobile, env_id, seed=7)).adapter(Options())
    configured.reset()
    adapter.reset(3)
    other = steps(adapter, 30)
    adapter.reset(7)
    assert steps(adapter, 30) == steps(configured, 30) != other


def test_mobile_envs_last_step_is_a_truncation_with_the_real_observations():
    factory = EnvFactory("mobile-small-ma-v0")
    short = EnvFactory(functools.partial(mobile, factory.id, EP_MAX_TIME=4)).adapter(Options())
    whole, turns = factory.adapter(Options()), []
    for adapter in (short, whole):
        adapter.reset(0)
        steps(adapter, 3)
        turns.append(adapter.step(dict.fromkeys(adapter.obs, 1)))
    last, going_on = turns
    assert last.done and not last.obs and list(last.left) == list(factory.agents)
    for agent, gone in last.left.items():
        assert not gone.terminated and gone.obs.tolist() == going_on.obs[agent].tolist()


def test_mobile_envs_users_come_and_go():
    from mobile_env.core.arrival import Arrival

    class Staggered(Arrival):
        def arrival(self, ue):
            return ue.ue_id

        def departure(self, ue):
            return ue.ue_id + 3

    EnvFactory("mobile-small-ma-v0")  # Registers the id.
    factory = EnvFactory(functools.partial(mobile, "mobile-small-ma-v0", arrival=Staggered))
    envs, present, cut = factory.vector(Options(), 1, 0), [], []
    while not envs.take_episodes():
        present.append("".join(map(str, np.flatnonzero(envs.active(0)))))
        cut += np.flatnonzero(envs.step([np.ones(5, int)])[0].truncated).tolist()
    assert present == ["0", "0", "01", "012", "123", "234", "34"]
    assert cut == [0, 1, 2, 3, 4]


class Locked(Cue):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


@pytest.mark.parametrize("env", [*MOBILE, "mpe/simple_spread-v4", Locked, Visitors])
def test_a_copy_goes_on_as_the_original_does(env):
    adapter = EnvFactory(env).adapter(Options())
    adapter.reset(5)
    steps(adapter, 2)
    assert steps(adapter.copy(), 2, seed=1) == steps(adapter, 2, seed=1)


@pytest.mark.parametrize(("observations", "frame_stack"), [("dict", 1), ("vector", 3), ("rgb", 2)])
def test_stacks_are_those_of_gymnasiums_wrappers(observations, frame_stack):
    envs = EnvFactory(lambda: Cue(observations)).vector(
        Options(frame_stack=frame_stack, episode_seed=1), 1, 0
    )
    env = Cue(observations) if observations == "rgb" else FlattenObservation(Cue(observations))
    env = FrameStackObservation(env, frame_stack)
    pairs = [(env.reset(seed=1)[0], envs.obs[0])]
    pairs += [(env.step(5)[0], envs.step([np.array([5])])[0].next_obs) for _ in range(3)]
    for theirs, (ours,) in pairs:
        theirs = np.moveaxis(theirs, -1, 1) if observations == "rgb" else theirs
        np.testing.assert_array_equal(ours, theirs if frame_stack > 1 else theirs[0], strict=True)


@pytest.mark.parametrize("env", ["Pendulum-v1", "ALE/Pong-v5", Visitors])
def test_episodes_are_truncated_at_the_set_length(env):
    factory = EnvFactory(env)
    envs = factory.vector(Options(episode_length=3), 1, 0)
    actions = [np.array([factory.action_space.sample()] * len(factory.agents))]
    played = [envs.step(actions)[0] for _ in range(6)]
    assert [step.truncated[0] for step in played] == [False, False, True] * 2
    assert not any(step.terminated[0] for step in played)
    assert [episode.length for episode in envs.take_episodes()] == [3, 3]


@pytest.mark.parametrize("env", ["Pendulum-v1", *MOBILE, "mpe/simple_spread-v4"])
@pytest.mark.parametrize("episode_seed", [None, 0])
def test_training_repeats_one_episode_or_draws_fresh_ones(env, episode_seed):
    factory, options = EnvFactory(env), Options(envs=2, episode_length=1, episode_seed=episode_seed)
    envs, starts = factory.vector(options, 2, 1), []
    for _ in range(3):
        starts += map(tuple, envs.obs[0].reshape(2, -1))
        envs.step([np.array([factory.action_space.sample()] * 2 * len(factory.agents))])
    played = tuple(np.concatenate(list(factory.adapter(options).reset(0).values())))
    assert set(starts) == {played} if episode_seed == 0 else len(set(starts)) == 6
