"""A vector of any environments, of one agent or several, stepped in turn."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes.harness._config.options import Options
from fastframes.harness._envs.adapters import AgentID, EnvAdapter, Turn
from fastframes.harness._envs.inputs import Observer, Role
from fastframes.harness._envs.vectors import Episode, Step, Vector, mean_metrics, numeric
from fastframes.harness._runtime.seeds import derive_seed


class _Rows:
    """A row for each environment and, in it, each agent of one policy."""

    def __init__(self, role: Role, envs: int) -> None:
        self._role = role
        self.seats = [
            {agent: env * len(role.agents) + seat for seat, agent in enumerate(role.agents)}
            for env in range(envs)
        ]
        self._observers: dict[int, Observer] = {}
        self._blank = role.blank(envs * len(role.agents))
        self._arrays = [array.copy() for array in self._blank]
        self.active = np.zeros(envs * len(role.agents), bool)

    @property
    def obs(self) -> Any:
        return self._role.fields.join(self._arrays)

    def admit(self, env: int, adapter: EnvAdapter) -> None:
        """Give the agents that have just come their rows."""
        for agent, row in self.seats[env].items():
            if agent in adapter.obs and not self.active[row]:
                self._observers[row] = Observer(self._role, adapter, agent)
                self._observe(row, adapter.obs[agent])
                self.active[row] = True

    def _observe(self, row: int, obs: Any) -> None:
        for array, value in zip(self._arrays, self._observers[row](obs), strict=True):
            array[row] = value

    def advance(self, actions: NDArray[Any], turns: Sequence[Turn]) -> Step:
        """What the agents that acted got. Those that left lose their rows."""
        obs, active = self.obs, self.active
        self._arrays = [array.copy() for array in self._arrays]
        reward, terminated, truncated = np.zeros(len(active)), ~active, np.zeros_like(active)
        for seats, turn in zip(self.seats, turns, strict=True):
            for agent, row in seats.items():
                if not active[row]:
                    continue
                reward[row], seen = turn.rewards.get(agent, 0.0), turn.obs.get(agent)
                if gone := turn.left.get(agent):
                    terminated[row], truncated[row] = gone.terminated, not gone.terminated
                    seen = gone.obs
                if seen is not None:  # Otherwise the last one stands in for it.
                    self._observe(row, seen)
        next_obs, ended = self.obs, terminated | truncated
        self._arrays, self.active = [array.copy() for array in self._arrays], ~ended
        for array, blank in zip(self._arrays, self._blank, strict=True):
            array[ended] = blank[ended]
        return Step(obs, actions, reward, next_obs, terminated, truncated, ended, active)


class AdapterVector(Vector):
    """An episode's return is the sum over all of its agents."""

    def __init__(
        self, adapters: Sequence[EnvAdapter], roles: Sequence[Role], options: Options, seed: int
    ) -> None:
        super().__init__(options)
        self._adapters = adapters
        self._rows = [_Rows(role, len(adapters)) for role in roles]
        self._scores = [_Score() for _ in adapters]
        for env in range(len(adapters)):
            self._start(env, derive_seed(seed, env))
        self.obs = [rows.obs for rows in self._rows]

    def active(self, policy: int) -> NDArray[np.bool_]:
        return self._rows[policy].active

    def _step(self, actions: Sequence[NDArray[Any]]) -> tuple[list[Step], Any]:
        policies, turns = list(zip(self._rows, actions, strict=True)), []
        for env, adapter in enumerate(self._adapters):
            chosen = {
                agent: choices[row]
                for rows, choices in policies
                for agent, row in rows.seats[env].items()
                if rows.active[row]
            }
            turns.append(turn := adapter.step(chosen))
            self._scores[env].add(turn)
        steps = [rows.advance(choices, turns) for rows, choices in policies]
        lives = None if adapter.multi_agent else [turn.info.get("lives", 0) for turn in turns]
        for env, turn in enumerate(turns):
            if turn.done:
                self._episodes.append(self._scores[env].episode(len(policies) > 1))
                self._start(env, None)
            elif adapter.multi_agent:
                self._admit(env)
        self.obs = [rows.obs for rows in self._rows]
        return steps, lives

    def _start(self, env: int, seed: int | None) -> None:
        fixed = self._options.episode_seed
        self._adapters[env].reset(seed if fixed is None else fixed, copyable=False)
        self._scores[env] = _Score()
        self._admit(env)

    def _admit(self, env: int) -> None:
        for rows in self._rows:
            rows.admit(env, self._adapters[env])

    def close(self) -> None:
        for adapter in self._adapters:
            adapter.close()


class _Score:
    """An episode so far."""

    def __init__(self) -> None:
        self._length = 0
        self._returns: dict[AgentID, float] = {}
        self._last_infos: dict[AgentID, dict[str, float]] = {}
        self._info: dict[str, float] = {}

    def add(self, turn: Turn) -> None:
        if not math.isfinite(turn.reward):  # It may be that of an agent that did not act.
            raise FloatingPointError("the environment gave a NaN or infinite reward")
        self._length += 1
        for agent, reward in turn.rewards.items():
            self._returns[agent] = self._returns.get(agent, 0.0) + reward
        for agent in turn.left:
            self._last_infos[agent] = numeric(turn.agent_infos.get(agent, {}))
        if turn.done:
            self._info = numeric(turn.info)

    def episode(self, with_returns: bool) -> Episode:
        info = mean_metrics(list(self._last_infos.values())) | self._info
        if with_returns:  # The sum says little when agents play against each other.
            info |= {f"return/{agent}": total for agent, total in self._returns.items()}
        return Episode(sum(self._returns.values(), 0.0), self._length, info)
