"""The agents for cell selection, on the real mobile-env."""

import itertools

import numpy as np
import pytest

from fastframes.harness._config.options import Options
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._evaluation import cells
from fastframes.harness._evaluation.baselines import BruteForce

from .toys import loaded

CENTRAL, MULTI = "mobile-small-central-v0", "mobile-small-ma-v0"


@pytest.mark.parametrize(
    ("agent", "connected", "action"),
    [
        (cells.GreedyBest(), [0, 0, 0], 2),
        (cells.GreedyBest(), [0, 1, 0], 0),
        (cells.GreedyBest(), [0, 0, 1], 3),
        (cells.GreedyBest(), [1, 1, 1], 1),
        (cells.GreedyAll(), [0, 0, 0], 2),
        (cells.GreedyAll(), [0, 1, 0], 3),
        (cells.GreedyAll(), [0, 1, 1], 1),
        (cells.GreedyAll(), [1, 1, 1], 0),
        (cells.Dynamic(), [0, 1, 0], 3),
        (cells.Dynamic(), [0, 1, 1], 0),
        (cells.Dynamic(), [1, 1, 0], 1),
        (cells.Dynamic(0.9), [0, 1, 1], 3),
        (cells.Dynamic(0.5), [0, 1, 1], 1),
    ],
)
def test_each_rule_on_signals_of_50_100_and_85(agent, connected, action):
    with EnvFactory(MULTI).adapter(Options()) as adapter:
        agent.reset(adapter, 0)
    assert agent.act({3: np.array([*connected, 0.5, 1, 0.85, *[0] * 7])}) == {3: action}


@pytest.mark.parametrize("env", [CENTRAL, MULTI])
@pytest.mark.parametrize(
    ("agent", "share"), [(cells.GreedyBest(), 1), (cells.GreedyAll(), 0), (cells.Dynamic(0.3), 0.3)]
)
def test_users_who_stand_still_end_with_the_stations_that_they_want(env, agent, share):
    with EnvFactory(env).adapter(Options()) as adapter:
        adapter.reset(5)
        core = adapter.env.unwrapped
        core.movement.move = lambda user: (user.x, user.y)
        for user, place in zip(core.users.values(), range(60, 135, 15), strict=True):
            user.x, user.y = 100, place
        agent.reset(adapter, 0)
        for _ in range(4):
            adapter.step(agent.act(adapter.obs))
        for user in core.users.values():
            snrs = {station: core.channel.snr(station, user) for station in core.stations.values()}
            wanted = {s for s, snr in snrs.items() if snr >= share * max(snrs.values())}
            held = {station for station in snrs if user in core.connections[station]}
            assert held and held == wanted & core.available_connections(user)


def test_a_rule_plays_the_same_under_central_and_separate_control():
    central, multi = (loaded(env, "dynamic").run(2, episode_length=30) for env in (CENTRAL, MULTI))
    assert central.info == multi.info and central.returns[0] != central.returns[1]


@pytest.mark.parametrize("handler", ["central", "ma"])
def test_brute_force_loses_nothing_by_skipping_stations_out_of_reach(handler):
    def three_users():
        from mobile_env.core.base import MComCore
        from mobile_env.scenarios.registry import handlers
        from mobile_env.scenarios.small import MComSmall

        whole = MComSmall()
        parts = list(whole.stations.values()), list(whole.users.values())[:3]
        return MComCore(*parts, {"handler": handlers[handler]})

    def joint(toggles):
        return dict(enumerate(toggles)) if handler == "ma" else {"agent": np.array(toggles)}

    agent = BruteForce()
    with EnvFactory(three_users).adapter(Options()) as adapter:
        adapter.reset(1)
        agent.reset(adapter, 0)
        for _ in range(2):
            every = [
                adapter.copy().step(joint(t)).reward for t in itertools.product(range(4), repeat=3)
            ]
            twin = cells.copier(adapter)
            kept = [twin().step(action).reward for action in cells.distinct_actions(adapter)]
            assert set(kept) == set(every) and 1 < len(kept) < len(every)
            assert adapter.step(agent.act(adapter.obs)).reward == max(every)
