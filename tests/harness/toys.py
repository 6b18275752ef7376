"""Environments small enough that the right answer is known, and settings to match."""

import os
import signal

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from fastframes import ReplayBuffer
from fastframes.harness import Algorithm, Simulation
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


def small(env, agent="ppo", out=None, seed=0, processes=False, encoder=None, **options):
    """A simulation with short iterations. A3C starts its workers only with `processes`."""
    config = {"progress_bar": False, "threads": 1, **SMALL.get(agent, {}), **options}
    debug = agent == "a3c" and not processes
    return Simulation(env, agent, config=config, encoder=encoder, out=out, seed=seed, debug=debug)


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


def play(env, run, episodes=20, agent=None, **arguments):
    """The mean return of a run's last policy."""
    agent = agent or Checkpoint.find(run, "last").metadata["agent"]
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


class Doors(gymnasium.Env):
    """Pays 1 for the best of the open doors, at each of 4 steps, and refuses a closed one.

    A later door is better. `place` says where the mask goes, and `key` under which name.
    """

    def __init__(self, place="obs", key="action_mask", components=1):
        self._place, self._key, self._components = place, key, components
        doors = spaces.MultiBinary(4 * components)
        self.observation_space = (
            spaces.Dict({"open": doors, key: doors}) if place == "obs" else doors
        )
        self.action_space = spaces.Discrete(4, start=1)
        if components > 1:
            self.action_space = spaces.MultiDiscrete([4] * components, start=[1] * components)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._time = 0
        return self._show()

    def step(self, action):
        doors = np.ravel(action) - 1
        assert self._open[range(len(doors)), doors].all(), "that door is closed"
        best = (doors == 3 - self._open[:, ::-1].argmax(1)).all()
        self._time += 1
        obs, info = self._show()
        return obs, float(best), False, self._time == 4, info

    def _show(self):
        self._open = self.np_random.permuted(np.tile([1, 1, 0, 0], (self._components, 1)), axis=1)
        flat = self._open.ravel().astype(np.int8)
        if self._place == "obs":
            return {"open": flat, self._key: flat}, {}
        return flat, {self._key: tuple(self._open) if self._components > 1 else flat}


class DoorsForTwo:
    """A `Doors` for each of two agents, behind PettingZoo's parallel interface."""

    possible_agents = ("ann", "bo")

    def __init__(self, place="obs"):
        self._envs = {agent: Doors(place) for agent in self.possible_agents}

    def observation_space(self, agent):
        return self._envs[agent].observation_space

    def action_space(self, agent):
        return self._envs[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        seeds = {a: None if seed is None else seed + n for n, a in enumerate(self.agents)}
        return self._by_agent({a: env.reset(seed=seeds[a]) for a, env in self._envs.items()})

    def step(self, actions):
        result = self._by_agent({a: env.step(actions[a]) for a, env in self._envs.items()})
        self.agents = [agent for agent in self.agents if not result[3][agent]]
        return result

    def _by_agent(self, results):
        return [
            dict(zip(results, part, strict=True)) for part in zip(*results.values(), strict=True)
        ]


class Robot(Cue):
    """A camera shows the cue, and a switch says whether to answer the opposite. 7 is illegal."""

    def __init__(self, shape=(20, 24, 3)):
        super().__init__()
        camera, self._cues = _images(shape)
        self.action_space = spaces.Discrete(3, start=5)
        self.observation_space = spaces.Dict(
            camera=camera, switch=spaces.Discrete(2), action_mask=spaces.MultiBinary(3)
        )

    def step(self, action):
        assert action != 7, "that action is illegal"
        return super().step(action)

    def _show(self):
        shown, switch = self.np_random.integers(2, size=2)
        self._cue = shown ^ switch
        return {"camera": self._cues[shown], "switch": switch, "action_mask": np.int8([1, 1, 0])}


def dense_encoder(space):
    """With a batch norm, a frozen layer and an unused one."""
    width = spaces.flatdim(space)
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(width, 16), nn.BatchNorm1d(16), nn.Tanh())
    encoder.append(nn.Linear(16, 16).requires_grad_(False))
    encoder[1].unused = nn.Linear(1, 1)
    return encoder


class Greedy(Algorithm):
    """An algorithm of a user's, which learns the next reward of each action."""

    class Options(Algorithm.Options):
        envs: int = 4
        steps_per_iteration: int = 64
        learning_rate: float = 0.01
        chance: float = 0.2

    def setup(self):
        encoder = self.make_encoder()
        self.q = nn.Sequential(encoder, nn.Linear(encoder.features, self.action_space.n))
        self.adam = torch.optim.Adam(self.q.parameters(), self.options.learning_rate)
        self.replay = ReplayBuffer(1000)
        self.chance, self.updates = self.options.chance, 0

    def act(self, obs, explore):
        q = self.q(obs)
        if explore:
            q = torch.where(torch.rand(len(q), 1) < self.chance, torch.rand(q.shape), q)
        if isinstance(obs, dict) and "action_mask" in obs:
            q = q.masked_fill(~obs["action_mask"], -torch.inf)
        return q.argmax(1) + self.action_space.start

    def learn(self, step):
        step.add_to(self.replay)
        if not len(self.replay):
            return None
        batch = self.replay.sample(32).to_torch()
        q = self.q(batch.obs).gather(1, batch.action[:, None] - self.action_space.start)
        loss = (q[:, 0] - batch.reward).square().mean()
        self.adam.zero_grad()
        loss.backward()
        self.adam.step()
        self.updates += 1
        return {"loss": loss}

    def report(self):
        return {
            "updates": self.updates,
            "chance": self.chance,
            "rate": self.adam.param_groups[0]["lr"],
        }


class Spot(gymnasium.Env):
    """One step. A spot is in the first or the last corner, and saying which pays 5 in place of 1.

    `beside` puts the image into a Dict, with a "switch" or a "camera" that says nothing.
    """

    action_space = spaces.Discrete(2)

    def __init__(self, shape=(20, 24, 3), dtype="float32", values=(0, 1), bounds=None, beside=None):
        self._cues, self._beside = np.full((2, *shape), values[0], dtype), beside
        sides = [slice(3) if side > 4 else slice(None) for side in shape]
        self._cues[0][tuple(sides)] = np.flip(self._cues[1])[tuple(sides)] = values[1]
        self.observation_space = spaces.Box(*(bounds or values), shape, dtype)
        if beside:
            other = spaces.Box(0, 1, (18, 18) if beside == "camera" else (1,), np.uint8)
            self.observation_space = spaces.Dict({"depth": self.observation_space, beside: other})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue = self.np_random.integers(2)
        return self._show(), {}

    def step(self, action):
        return self._show(), 5.0 if action == self._cue else 1.0, True, False, {}

    def _show(self):
        if not self._beside:
            return self._cues[self._cue]
        blank = self.observation_space[self._beside].low
        return {"depth": self._cues[self._cue], self._beside: blank}
