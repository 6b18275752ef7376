"""Environments small enough that the right answer is known, and settings to match."""

import os
import signal

import gymnasium
import numpy as np
from gymnasium import spaces

from fastframes.harness import Simulation
from fastframes.harness._algorithms.choosing import ALGORITHMS, make_recipe
from fastframes.harness._algorithms.learners import Learners
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._runs.checkpoints import Checkpoint

# An iteration of each agent is 64 steps.
SMALL = {
    "ppo": {"envs": 4, "timesteps_per_actorbatch": 64, "optim_batchsize": 32, "optim_epochs": 2},
    "a3c": {"envs": 2, "rollout_steps": 4, "steps_per_iteration": 64},
    "dqn": {
        "envs": 4,
        "steps_per_iteration": 64,
        "learning_starts": 32,
        "batch_size": 16,
        "target_update_every": 100,
    },
}


def small(env, agent="ppo", out=None, seed=0, processes=False, **options):
    """A simulation with short iterations. A3C starts its workers only with `processes`."""
    config = {"progress_bar": False, "threads": 1, **SMALL[agent], **options}
    debug = agent == "a3c" and not processes
    return Simulation(env, agent, config=config, out=out, seed=seed, debug=debug)


class Cue(gymnasium.Env):
    """Shows one of two cues at each of 4 steps, and pays 1 for the action that matches it."""

    def __init__(self, observations="vector", actions="discrete"):
        self.observation_space, self._cues = _OBSERVATIONS[observations]()
        self.action_space, self._answers = _ACTIONS[actions]()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._time = self._hits = 0
        return self._show(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        hit = np.abs(action - self._answers[self._cue]).max() < 0.9
        self._time += 1
        self._hits += hit
        info = {"hits": self._hits, "name": "text"}
        return self._show(), float(hit), self._time == 4, False, info

    def _show(self):
        self._cue = self.np_random.integers(2)
        return self._cues[self._cue]


def _images(shape):
    cues = np.zeros((2, *shape), np.uint8)
    cues[0, :10], cues[1, 10:] = 255, 255
    return spaces.Box(0, 255, shape, np.uint8), cues


_OBSERVATIONS = {
    "vector": lambda: (spaces.Box(0, 1, (2,)), np.eye(2, dtype=np.float32)),
    "discrete": lambda: (spaces.Discrete(2), [0, 1]),
    "dict": lambda: (spaces.Dict(cue=spaces.Discrete(2)), [{"cue": 0}, {"cue": 1}]),
    "grey": lambda: _images((20, 24)),
    "rgb": lambda: _images((20, 24, 3)),
}
_ACTIONS = {
    "discrete": lambda: (spaces.Discrete(2, start=5), [5, 6]),
    "multi": lambda: (spaces.MultiDiscrete([2, 3]), np.array([[0, 2], [1, 0]])),
    "box": lambda: (spaces.Box(10, 14, (1,)), [10.5, 13.5]),
    "binary": lambda: (spaces.MultiBinary(2), None),
}


class Clock(gymnasium.Env):
    """Pays 1 a step and ends after 3. It shows the time, always in the same array."""

    observation_space = spaces.Box(0, 3, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, truncate):
        self._truncate, self._time = truncate, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self._time[:] = 0
        return self._time, {}

    def step(self, action):
        self._time += 1
        ended = bool(self._time[0] == 3)
        return self._time, 1.0, ended and not self._truncate, ended and self._truncate, {}


class Faulty(Cue):
    """Goes wrong at its own step number `after`."""

    def __init__(self, fault, after):
        super().__init__()
        self._fault, self._left = fault, after

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self._left -= 1
        if self._left != 0:
            return obs, reward, *rest
        if self._fault == "raise":
            raise RuntimeError("the cable\nis loose")
        if self._fault in ("SIGINT", "SIGKILL"):
            os.kill(os.getpid(), getattr(signal, self._fault))
        obs = obs * np.nan if self._fault == "nan obs" else obs
        return obs, np.nan if self._fault == "nan reward" else reward, *rest


class Echo(Cue):
    """Pays for the action that matches the episode's first cue, so later steps need a memory."""

    def _show(self):
        if self._time == 0:
            return super()._show()
        return self._cues[self.np_random.integers(2)]


class Visitors:
    """A parallel environment of 6 steps. Each agent is paid 1 for the action that matches its cue.

    "host" stays until time is up. "guest" comes for steps 0 and 1, is terminated, and comes again
    for steps 4 and 5. With `contrary` it must answer the opposite, with `once` cues show only on
    arrival, and with `wide` the guest has spaces of its own.
    """

    possible_agents = ("host", "guest")

    def __init__(self, contrary=False, once=False, wide=False, observations="vector"):
        self._contrary, self._once, self._wide = contrary, once, wide
        self._space, self._shown = _OBSERVATIONS[observations]()

    def observation_space(self, agent):
        return spaces.Discrete(3) if self._wide and agent == "guest" else self._space

    def action_space(self, agent):
        return spaces.Discrete(3 if self._wide and agent == "guest" else 2)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._time, self.agents, self._cues = 0, ["host", "guest"], {}
        return {agent: self._show(agent) for agent in self.agents}, {}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        flipped = {"guest": self._contrary, "host": False}
        rewards = {a: float(actions[a] == self._cues[a] ^ flipped[a]) for a in actions}
        self._time += 1
        present = [*actions, "guest"] if self._time == 4 else list(actions)
        obs = {agent: self._show(agent) for agent in present}
        terminated = {agent: agent == "guest" and self._time == 2 for agent in present}
        truncated = dict.fromkeys(present, self._time == 6)
        self.agents = [agent for agent in present if not (terminated[agent] or truncated[agent])]
        self._cues = {agent: self._cues[agent] for agent in self.agents}
        return obs, rewards, terminated, truncated, {a: {"letters": len(a)} for a in present}

    def _show(self, agent):
        cue = int(self._rng.integers(2))
        if not (self._once and agent in self._cues):
            self._cues[agent] = cue
        return cue if self._wide and agent == "guest" else self._shown[cue]


def play(env, run, episodes=20, **arguments):
    """The mean return of a run's last policy."""
    agent = Checkpoint.find(run, "last").metadata["agent"]
    simulation = Simulation(env, agent, config={"progress_bar": False}, seed=0, **arguments)
    simulation.load_agent(run, checkpoint="last")
    return simulation.run(episodes).return_mean


def learners(env, agent="ppo", checkpoint=None, **settings):
    return Learners(make_recipe(EnvFactory(env), ALGORITHMS[agent], settings, checkpoint))


def collect(team, length):
    """The next rollout of a PPO learner, and the observations that it acted on."""
    if not hasattr(team, "envs"):
        team.envs = team.recipe.factory.vector(team.options, team.options.envs, 0)
    collector, seen = team.members[0].collector, []
    for _ in range(length):
        (step,) = team.play()
        collector.record(step)
        seen.append(step.obs)
    return collector.finish(team.options.normalize_advantages), np.concatenate(seen)
