import itertools
import re

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from fastframes.harness import Simulation
from fastframes.harness._evaluation import actions

from ..toys import Cue, small
from .toys import Counter, Leaner, Lottery, Relay, figures, loaded

NESTED = spaces.Dict(a=spaces.Discrete(2), b=spaces.Tuple([spaces.MultiBinary(2)]))


def taken(agent, space, length=4, **options):
    log = []
    loaded(lambda: Counter(space, length, log), agent, **options).run(1)
    return [np.asarray(action).tolist() for action in log]


def test_random_follows_its_seed_and_covers_the_space():
    def draws(**seeds):
        return taken("random", spaces.Discrete(3, start=-1), 40, **seeds)

    assert draws() == draws() != draws(seed=1)
    assert draws(agent_seed=5) == draws(agent_seed=5, seed=1) != draws()
    assert set(draws()) == {-1, 0, 1}


def test_the_agents_seed_leaves_the_episodes_as_they_are():
    first, second = (loaded(Lottery, "random", agent_seed=n).run(6) for n in (1, 2))
    assert first.info == second.info and first.returns != second.returns


def test_random_agents_that_share_a_space_draw_apart():
    shared, seen = spaces.Discrete(1000), []

    class Twins(Relay):
        def action_space(self, agent):
            return shared

        def step(self, actions):
            seen.extend(actions.values())
            return super().step(actions)

    loaded(Twins, "random").run(1)
    assert len(set(seen)) == 4


@pytest.mark.parametrize(
    ("space", "options", "expected"),
    [
        (spaces.Discrete(3), {}, [1, 1, 1, 1]),
        (spaces.Discrete(3), {"action": "2", "noop_interval": 2}, [2, 0, 0, 2]),
        (spaces.Discrete(3, start=5), {"action": 7, "noop_interval": 1}, [7, 5, 7, 5]),
        (spaces.MultiDiscrete([3, 3]), {"action": 2, "noop_interval": 1}, [[2, 2], [0, 0]] * 2),
        (spaces.MultiDiscrete([3, 3]), {"action": "[1, 2]"}, [[1, 2]] * 4),
        (spaces.Box(-2, 2, (1,)), {"action": -0.5, "noop_interval": 1}, [[-0.5], [0]] * 2),
        (spaces.Tuple([spaces.Discrete(3)] * 2), {"action": "2,1"}, [[2, 1]] * 4),
    ],
)
def test_fixed_takes_its_action_and_then_waits(space, options, expected):
    assert taken("fixed", space, **options) == expected


def test_fixed_starts_each_episode_with_its_action():
    log = []
    loaded(lambda: Counter(None, 2, log), "fixed", noop_interval=9).run(2)
    assert log == [1, 0, 1, 0]


def test_fixed_takes_an_action_for_each_agent():
    assert loaded(Relay, "fixed", action={"early": 1, "late": 4}).run(1).returns == [10]
    with pytest.raises(ValueError, match="none for agent 'late'"):
        loaded(Relay, "fixed", action={"early": 1})


@pytest.mark.parametrize("action", [3, -1, 1.5, "left", "1,1", np.nan, 1e30, [], {"a": 1}])
def test_fixed_refuses_what_is_no_action(action):
    with pytest.raises(ValueError, match=r"action must be in Discrete\(3\)"):
        loaded(Counter, "fixed", action=action)


@pytest.mark.parametrize("space", [spaces.Discrete(3, start=-1), Lottery.action_space, NESTED])
def test_a_space_is_listed_whole_with_its_noop_first(space):
    members = actions.members(space)
    assert all(map(space.contains, members))
    assert len({repr(member) for member in members}) == len(members) == actions.count(space)
    assert repr(members[0]) == repr(actions.nearest(space, 0))


@pytest.mark.parametrize("own", [True, False])
def test_brute_force_finds_the_best_step_and_disturbs_nothing(own):
    best, other = (loaded(lambda: Lottery(own), name).run(2) for name in ("brute-force", "fixed"))
    assert best.returns == [5, 5] and best.info == other.info


def test_brute_force_takes_the_best_sum_over_the_agents_present():
    assert loaded(Relay, "brute-force").run(1).returns == [2 + (2 + 4) + 4]


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("mobile-medium-central-v0", {}, f"{8**15:,} joint actions"),
        ("mobile-small-ma-v0", {"max_actions": 1023}, "1,024 joint actions"),
        (lambda: Counter(spaces.MultiDiscrete([10] * 400)), {}, "1.0e+400 joint actions"),
        ("Pendulum-v1", {}, "needs discrete actions"),
    ],
)
def test_brute_force_refuses_with_the_count(env, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        loaded(env, "brute-force", **options)


def test_a_users_agent_is_an_object_or_a_class():
    def returns(agent, **options):
        return loaded("CartPole-v1", agent, **options).run(2, episode_length=150).returns

    assert returns(Leaner()) == returns(Leaner) == returns(f"{__name__}:Leaner") == [150, 150]
    assert max(returns(Leaner, foresight=0)) < 100


def test_a_users_agent_sees_the_environments_own_observations():
    class Reader:
        def reset(self, env, seed):
            assert isinstance(env, Cue)

        def act(self, obs):
            return 5 + obs["cue"]

    assert loaded(lambda: Cue("dict"), Reader()).run(2).returns == [4, 4]


def test_a_users_team_gets_and_gives_dicts():
    class Echo:
        def reset(self, env, seed): ...

        def act(self, obs):
            return obs

    assert loaded(Relay, Echo()).run(1).returns == [0 + (1 + 1) + 2]
    Echo.act = lambda self, obs: 0
    with pytest.raises(TypeError, match=r"an action for each of \['early'\]"):
        loaded(Relay, Echo()).run(1)


def test_a_trained_agent_plays_its_own_run_or_another(tmp_path):
    simulation = small(Cue, out="run", checkpoint_every=1)
    trained = simulation.train({"iterations": 12})
    own = simulation.run(5)
    assert own.returns == [4] * 5 and own.metadata["checkpoint"] == str(trained.best_checkpoint)

    other = small(Cue)
    other.load_agent("run", checkpoint="last")
    assert figures(other.run(5)) == figures(own)

    more = simulation.train({"iterations": 13})
    assert simulation.run(1).metadata["checkpoint"] == str(more.best_checkpoint)


def test_exploring_draws_from_the_agents_seed():
    simulation = small(Cue, out="run")
    simulation.train({"iterations": 1})

    def returns(**how):
        simulation.load_agent(**how)
        return simulation.run(8).returns

    assert returns(seed=1) == returns(seed=2)
    assert returns(explore=True, seed=1) == returns(explore=True, seed=1)
    assert returns(explore=True, seed=1) != returns(explore=True, seed=2)


def test_a_recurrent_policy_keeps_its_state_within_an_episode_only():
    log = []

    class Blank(Counter):
        def step(self, action):
            return np.ones(1, np.float32), *super().step(action)[1:]

    simulation = small(lambda: Blank(spaces.Box(-1, 1, (1,)), 4, log), out="run", lstm=True)
    simulation.train({"iterations": 1})
    log.clear()
    assert simulation.run(2).metadata["lstm"]
    first, second = np.reshape(log, (2, 4)).tolist()
    assert first == second and all(a != b for a, b in itertools.pairwise(first))


@pytest.mark.parametrize("policies", ["shared", "separate"])
def test_a_multi_agent_run_records_its_sharing(policies):
    simulation = small("mpe2/simple_spread-v4", out="run", policies=policies, episode_length=3)
    simulation.train({"iterations": 1})
    result = simulation.run(1)
    assert (result.metadata["policies"], result.length_mean) == (policies, 3)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Simulation(Cue, "randon"), "did you mean 'random'"),
        (lambda: Simulation(Cue, "sac"), "choose from ppo, a3c, dqn, random, fixed, brute-force"),
        (lambda: Simulation(Cue, gymnasium.Env), r"have reset\(env, seed\) and act\(obs\)"),
        (lambda: Simulation(Cue, "random", config={"gamma": 1}), "unknown random option 'gamma'"),
        (lambda: Simulation(Cue, "random").train({"steps": 1}), "cannot be trained"),
        (lambda: Simulation(Cue, "random").load_agent(explore=True), "only a trained agent"),
        (lambda: Simulation(Cue, "random").load_agent(epsilon=1), "random takes no options"),
        (lambda: Simulation(Cue, "fixed").load_agent(acton=1), "did you mean 'action'"),
        (lambda: Simulation(Cue, "math:pi").load_agent(), "must name a class"),
        (lambda: Simulation(Cue, "dynamic").load_agent(), "use an environment of mobile-env"),
        (lambda: Simulation(Cue, "dynamic").load_agent(epsilon=2), "between 0 and 1"),
        (lambda: Simulation(Cue).run(1), "train it first, or name a run"),
    ],
)
def test_a_mistake_says_what_to_do(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()
