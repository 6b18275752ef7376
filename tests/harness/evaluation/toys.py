"""Environments whose every figure and pixel can be worked out by hand."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from fastframes.harness import Simulation


def loaded(env, agent, *, seed=0, out=None, agent_seed=None, **agent_options):
    simulation = Simulation(env, agent, config={"progress_bar": False}, seed=seed, out=out)
    simulation.load_agent(seed=agent_seed, **agent_options)
    return simulation


def figures(result):
    return [{k: v for k, v in row.items() if k != "duration"} for row in result.episodes]


class Counter(gymnasium.Env):
    """Pays the step's number, whatever the action, and draws that number as a shade of red."""

    observation_space = spaces.Box(0, np.inf, (1,))

    def __init__(self, actions=None, length=4, log=None, render_mode=None):
        self.action_space, self.render_mode = actions or spaces.Discrete(3), render_mode
        self._length, self._log = length, log

    def reset(self, *, seed=None, options=None):
        self._time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self._time += 1
        if self._log is not None:
            assert self.action_space.contains(action), action
            self._log.append(action)
        info = {"twice": 2 * self._time, "name": "text", "nan": np.nan}
        if self._time == 2:
            info |= {"rare": np.True_, "totals": {"a": 5, "b": np.array([7])}}
        return (
            np.full(1, self._time, np.float32),
            self._time,
            self._time == self._length,
            False,
            info,
        )

    def render(self):
        if self.render_mode == "rgb_array":
            return np.full((15, 21, 3), (50 * self._time, 30, 200), np.uint8)


class Lottery(gymnasium.Env):
    """Pays 1 for guessing the next draw, which may come from NumPy's global generator."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.MultiDiscrete([2, 3], start=[-1, 4])

    def __init__(self, own=True):
        self._own, self._episodes = own, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._time, self._episodes = 0, self._episodes + 1
        return 0, {}

    def step(self, action):
        self._time += 1
        luck = self.np_random.random() if self._own else np.random.random()
        draw = [int(luck * 6) // 3 - 1, int(luck * 6) % 3 + 4]
        info = {"luck": luck, "episodes": self._episodes}
        return 0, float(list(action) == draw), self._time == 5, False, info


class Relay(ParallelEnv):
    """`early` acts at steps 0 and 1, and `late` at 1 and 2. Each is paid its action."""

    def __init__(self):
        self.possible_agents, self.metadata = ["early", "late"], {}

    def observation_space(self, agent):
        return spaces.Discrete(4)

    def action_space(self, agent):
        return spaces.Discrete(3 if agent == "early" else 5)

    def reset(self, seed=None, options=None):
        self._time, self.agents = 0, ["early"]
        return {"early": 0}, {"early": {}}

    def step(self, actions):
        assert list(actions) == self.agents
        self._time += 1
        self.agents = [["early", "late"], ["late"], []][self._time - 1]
        obs = dict.fromkeys([*actions, *self.agents], self._time)
        ended = {agent: agent not in self.agents for agent in obs}
        infos = {agent: {"speed": 10 * self._time} for agent in actions}
        return obs, dict(actions), ended, dict.fromkeys(obs, False), infos


class Leaner:
    """Pushes CartPole's cart towards where the pole is about to be."""

    def __init__(self, foresight=0.5):
        self._foresight = foresight

    def reset(self, env, seed):
        assert env.action_space.n == 2

    def act(self, obs):
        return int(obs[2] + self._foresight * obs[3] > 0)
