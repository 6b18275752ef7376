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

from fastframes.harness._envs import to_array
from fastframes.harness._options import Options
from fastframes.harness._task import Task

from .toys import Cue, Visitors

MOBILE = ["mobile-small-central-v0", "mobile-small-ma-v0"]


def steps(game, count, seed=0):
    """The observations and rewards of seeded random play."""
    for space in game.action_spaces.values():
        space.seed(seed)
    played = []
    for _ in range(count):
        turn = game.step({agent: game.action_spaces[agent].sample() for agent in game.obs})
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
        (Visitors, 2),
    ],
)
def test_several_agents_are_detected(env, agents):
    task = pickle.loads(pickle.dumps(Task(env)))
    assert (task.multi_agent, len(task.agents)) == (agents > 1, agents)
    assert len(task.game(Options()).reset(0)) == agents


def test_finding_mobile_env_prints_nothing():
    code = (
        "import os; os.environ.pop('PYGAME_HIDE_SUPPORT_PROMPT', None);"
        "from fastframes.harness._registry import find; find('mobile-small-ma-v0')"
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
        game = Task(env).game(Options())
        game.reset(0)
        steps(game, 1)


def test_a_missing_package_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpe2", None)
    with pytest.raises(ImportError, match='"pettingzoo" extra'):
        Task("mpe/simple_spread-v4")


@pytest.mark.parametrize("env_id", MOBILE)
def test_a_seed_starts_the_episode_of_mobile_envs_own_config(env_id):
    game = Task(env_id).game(Options())
    configured = Task(functools.partial(mobile, env_id, seed=7)).game(Options())
    configured.reset()
    game.reset(3)
    other = steps(game, 30)
    game.reset(7)
    assert steps(game, 30) == steps(configured, 30) != other


def test_mobile_envs_last_step_is_a_truncation_with_the_real_observations():
    task = Task("mobile-small-ma-v0")
    short = Task(functools.partial(mobile, task.id, EP_MAX_TIME=4)).game(Options())
    whole, turns = task.game(Options()), []
    for game in (short, whole):
        game.reset(0)
        steps(game, 3)
        turns.append(game.step(dict.fromkeys(game.obs, 1)))
    last, going_on = turns
    assert last.done and not last.obs and list(last.left) == list(task.agents)
    for agent, gone in last.left.items():
        assert not gone.terminated and gone.obs.tolist() == going_on.obs[agent].tolist()


def test_mobile_envs_users_come_and_go():
    from mobile_env.core.arrival import Arrival

    class Staggered(Arrival):
        def arrival(self, ue):
            return ue.ue_id

        def departure(self, ue):
            return ue.ue_id + 3

    Task("mobile-small-ma-v0")  # Registers the id.
    task = Task(functools.partial(mobile, "mobile-small-ma-v0", arrival=Staggered))
    envs, present, cut = task.make_list(Options(envs=1), 0), [], []
    while not envs.take_episodes():
        present.append("".join(map(str, np.flatnonzero(envs.groups[0].active))))
        cut += np.flatnonzero(envs.step_groups([np.ones(5, int)])[0].truncated).tolist()
    assert present == ["0", "0", "01", "012", "123", "234", "34"]
    assert cut == [0, 1, 2, 3, 4]


class Locked(Cue):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


@pytest.mark.parametrize("env", [*MOBILE, "mpe/simple_spread-v4", Locked, Visitors])
def test_a_copy_goes_on_as_the_original_does(env):
    game = Task(env).game(Options())
    game.reset(5)
    steps(game, 2)
    assert steps(game.copy(), 2, seed=1) == steps(game, 2, seed=1)


@pytest.mark.parametrize(("observations", "frame_stack"), [("dict", 1), ("vector", 3), ("rgb", 2)])
def test_a_policy_sees_in_play_what_it_saw_in_training(observations, frame_stack):
    task, options = Task(lambda: Cue(observations)), Options(frame_stack=frame_stack)
    env, game, (role,) = task.make(options), task.game(options), task.roles(options)
    observe = role.observer()
    pairs = [(env.reset(seed=1)[0], observe(game.reset(1)["agent"]))]
    pairs += [(env.step(5)[0], observe(game.step({"agent": 5}).obs["agent"])) for _ in range(3)]
    assert role.observation_space == env.observation_space
    for trained, played in pairs:
        np.testing.assert_array_equal(trained, played, strict=True)


@pytest.mark.parametrize("env", ["Pendulum-v1", "ALE/Pong-v5", Visitors])
def test_episodes_are_truncated_at_the_set_length(env):
    task = Task(env)
    envs = task.make_batch(Options(envs=1, episode_length=3), 0, 1)
    actions = [np.array([task.action_space.sample()] * len(task.agents))]
    played = [envs.step_groups(actions)[0] for _ in range(6)]
    assert [step.truncated[0] for step in played] == [False, False, True] * 2
    assert not any(step.terminated[0] for step in played)
    assert [episode.length for episode in envs.take_episodes()] == [3, 3]


@pytest.mark.parametrize("env", ["Pendulum-v1", *MOBILE, "mpe/simple_spread-v4"])
@pytest.mark.parametrize("episode_seed", [None, 0])
def test_training_repeats_one_episode_or_draws_fresh_ones(env, episode_seed):
    task, options = Task(env), Options(envs=2, episode_length=1, episode_seed=episode_seed)
    envs, starts = task.make_batch(options, 1, 1), []
    for _ in range(3):
        starts += map(tuple, to_array(envs.groups[0].obs).reshape(2, -1))
        envs.step_groups([np.array([task.action_space.sample()] * 2 * len(task.agents))])
    played = tuple(np.concatenate(list(task.game(options).reset(0).values())))
    assert set(starts) == {played} if episode_seed == 0 else len(set(starts)) == 6
