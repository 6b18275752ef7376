"""A vector environment of every library, each with a way to see that an episode has just begun.

Counting environments show it in their number. The others have a counter or a stack of their own,
which our wrappers do not read.
"""

import dataclasses
import functools
from collections.abc import Callable

import array_api_strict
import envpool
import gymnasium
import numpy as np
import supersuit
import torch
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers.vector import ArrayConversion, DictInfoToList, NumpyToTorch
from pettingzoo import ParallelEnv

from tests.wrappers.envs import copying, counter

MODES = ["NextStep", "SameStep", "Disabled"]
LENGTHS = [(5, 1, 3), (1, 1, 6), (4,), (2, 7)]
COUNT = len(LENGTHS)


def member(row, lengths=None):
    return copying(counter(gymnasium, lengths=lengths or LENGTHS[row], start=7 + 10000 * row))


MEMBERS = [functools.partial(member, row) for row in range(COUNT)]


class Native(VectorEnv):
    """Counters behind a class that no wrapper knows. It overwrites the batch that it returned."""

    def __init__(self, mode, declared=True, obeys_mask=True, final_key="final_obs"):
        self.members, self.num_envs = [make() for make in MEMBERS], COUNT
        self.mode, self.obeys_mask, self.final_key = mode, obeys_mask, final_key
        self.metadata = {"autoreset_mode": mode} if declared else {}
        for name in ("observation_space", "action_space"):
            setattr(self, f"single_{name}", getattr(self.members[0], name))
            setattr(self, name, batch_space(getattr(self.members[0], name), COUNT))
        self.shown, self.over = np.zeros((COUNT, 2, 3), np.int32), np.zeros(COUNT, bool)

    def reset(self, *, seed=None, options=None):
        mask = (options or {}).get("reset_mask") if self.obeys_mask else None
        for row in range(COUNT):
            if mask is None or mask[row]:
                self.shown[row], self.over[row] = self.members[row].reset()[0], False
        return self.shown, {}

    def step(self, actions):
        reward, flags = np.zeros(COUNT), np.zeros((2, COUNT), bool)
        for row, env in enumerate(self.members):
            if self.over[row]:
                self.shown[row] = env.reset()[0]
            else:
                self.shown[row], reward[row], *flags[:, row], _ = env.step(actions[row])
        ended, info = flags.any(axis=0), {}
        if self.mode == "NextStep":
            self.over = ended
        elif self.mode == "SameStep":
            info = {self.final_key: self.shown.copy()} if self.final_key else {}
            for row in ended.nonzero()[0]:
                self.shown[row] = self.members[row].reset()[0]
        return self.shown, reward, *flags, info


class Game(ParallelEnv):
    """Counting agents. One whose episode is over shows its last frame until all are over."""

    render_mode = None

    def __init__(self, lengths):
        self.metadata = {}
        self.members = {f"agent_{i}": member(i, each) for i, each in enumerate(lengths)}
        self.possible_agents = list(self.members)

    def observation_space(self, agent):
        return self.members[agent].observation_space

    def action_space(self, agent):
        return self.members[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents, self.last = list(self.members), {}
        obs = {agent: env.reset()[0] for agent, env in self.members.items()}
        return obs, {agent: {} for agent in obs}

    def step(self, actions):
        for agent, env in self.members.items():
            if not any(self.last.get(agent, ())[2:4]):
                self.last[agent] = env.step(actions[agent])
        return [{agent: last[i] for agent, last in self.last.items()} for i in range(5)]


def markov(agents=COUNT):
    return supersuit.pettingzoo_env_to_vec_env_v1(Game([(3, 1, 4)] * agents))


def pool(**options):
    return envpool.make_gymnasium(
        "CartPole-v1", num_envs=COUNT, num_threads=1, max_episode_steps=4, **options
    )


def atari(mode):
    options = {"max_num_frames_per_episode": 20, "noop_max": 0, "use_fire_reset": False}
    return AtariVectorEnv("pong", COUNT, num_threads=1, stack_num=2, autoreset_mode=mode, **options)


def cartpoles():
    return gymnasium.make_vec("CartPole-v1", COUNT, max_episode_steps=4)


def counts_zero(envs, obs, info):
    return obs[:, 0, 0] % 100 == 7


@dataclasses.dataclass
class Vector:
    make: Callable
    mode: str
    is_first: Callable = counts_zero
    can_copy: bool = True
    convert: Callable = np.asarray  # To the arrays that it takes.


def around(wrap, inner, **changes):
    return dataclasses.replace(inner, make=lambda: wrap(inner.make()), **changes)


def _vectors():
    partial, found = functools.partial, {}
    for mode in MODES:
        found[f"sync-{mode}"] = Vector(partial(SyncVectorEnv, MEMBERS, autoreset_mode=mode), mode)
        make = partial(AsyncVectorEnv, MEMBERS, autoreset_mode=mode)
        found[f"async-{mode}"] = Vector(make, mode, can_copy=False)
        found[f"native-{mode}"] = Vector(partial(Native, mode), mode)
        found[f"list-info-{mode}"] = around(DictInfoToList, found[f"sync-{mode}"])
    for key in ("final_obs", "final_observation", "terminal_observation"):
        make = partial(Native, "SameStep", declared=False, final_key=key)
        found[f"undeclared-{key}"] = Vector(make, "SameStep")
    for mode in MODES[:2]:
        found[f"ale-{mode}"] = Vector(
            partial(atari, mode), mode, lambda _, obs, __: ~obs[:, 0].any(axis=(1, 2)), False
        )
    found["cartpole"] = Vector(cartpoles, "NextStep", lambda envs, *_: envs.unwrapped.steps == 0)
    found["envpool"] = Vector(
        pool, "NextStep", lambda _, __, info: np.asarray(info["elapsed_step"]) == 0, False
    )
    found["supersuit"] = Vector(markov, "SameStep")
    for cpus in (0, 2):
        make = partial(supersuit.concat_vec_envs_v1, markov(2), 2, cpus)
        found[f"supersuit-{cpus}-cpus"] = Vector(make, "SameStep", can_copy=not cpus)
    # Gymnasium cannot convert the final observations of its own same-step vectors.
    for name in ("sync-NextStep", "sync-Disabled", "native-SameStep", "cartpole", "ale-SameStep"):
        found[f"torch-{name}"] = around(NumpyToTorch, found[name], convert=torch.tensor)
    found["array-api"] = around(
        lambda envs: ArrayConversion(envs, np, array_api_strict),
        found["sync-NextStep"],
        convert=array_api_strict.asarray,
    )
    return found


VECTORS = _vectors()
