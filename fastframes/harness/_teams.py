"""A batch of multi-agent games, as a group of rows for each policy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes.harness._envs import Batch, Episode, Group, Step, mean_metrics, numeric
from fastframes.harness._games import AgentID, Game, Turn
from fastframes.harness._inputs import Observer, Role
from fastframes.harness._options import Options
from fastframes.harness._seeding import derive_seed


class _Team(Group):
    """A row for each game and, within it, each agent of one policy. Absent agents are zeros."""

    obs: NDArray[Any]
    active: NDArray[np.bool_]

    def __init__(self, role: Role, games: int) -> None:
        self._role = role
        self.rows = [
            {agent: game * len(role.agents) + seat for seat, agent in enumerate(role.agents)}
            for game in range(games)
        ]
        self._observers: dict[int, Observer] = {}
        space, count = role.observation_space, games * len(role.agents)
        self.obs, self.active = np.zeros((count, *space.shape), space.dtype), np.zeros(count, bool)

    def admit(self, game: int, obs: dict[AgentID, Any]) -> None:
        """Give the agents that have just come their rows."""
        for agent, row in self.rows[game].items():
            if agent in obs and not self.active[row]:
                self._observers[row] = self._role.observer()
                self.obs[row], self.active[row] = self._observers[row](obs[agent]), True

    def advance(self, turns: Sequence[Turn]) -> Step:
        """What the agents that acted got. Those that left lose their rows."""
        count, next_obs = len(self.obs), self.obs.copy()
        step = Step(next_obs, np.zeros(count), ~self.active, np.zeros(count, bool))
        for rows, turn in zip(self.rows, turns, strict=True):
            for agent, row in rows.items():
                if not self.active[row]:
                    continue
                step.reward[row] = turn.rewards.get(agent, 0.0)
                obs = turn.obs.get(agent)
                if gone := turn.left.get(agent):
                    step.terminated[row], step.truncated[row] = gone.terminated, not gone.terminated
                    obs = gone.obs
                if obs is not None:  # Otherwise the last one stands in for it.
                    next_obs[row] = self._observers[row](obs)
        self.obs, self.active = next_obs.copy(), ~step.ended
        self.obs[~self.active] = 0
        return step


class Teams(Batch):
    """Games stepped in turn. An episode's return is the sum over all of its agents."""

    def __init__(
        self, games: Sequence[Game], roles: Sequence[Role], options: Options, seed: int
    ) -> None:
        super().__init__(options)
        self._games = games
        self._teams = [_Team(role, len(games)) for role in roles]
        self._scores = [_Score() for _ in games]
        for index in range(len(games)):
            self._start(index, derive_seed(seed, index))

    @property
    def groups(self) -> Sequence[Group]:
        return self._teams

    def step_groups(self, actions: Sequence[NDArray[Any]]) -> list[Step]:
        turns = []
        for index, game in enumerate(self._games):
            chosen = {
                agent: choices[row]
                for team, choices in zip(self._teams, actions, strict=True)
                for agent, row in team.rows[index].items()
                if team.active[row]
            }
            turns.append(game.step(chosen))
        steps = [team.advance(turns) for team in self._teams]
        for step, choices in zip(steps, actions, strict=True):
            self._check(choices, step)
            self._clip(step)
        for index, turn in enumerate(turns):
            self._scores[index].add(turn)
            if turn.done:
                self._episodes.append(self._scores[index].episode(len(self._teams) > 1))
                self._start(index, None)
            else:
                self._admit(index)
        return steps

    def _start(self, index: int, seed: int | None) -> None:
        fixed = self._options.episode_seed
        self._games[index].reset(seed if fixed is None else fixed, copyable=False)
        self._scores[index] = _Score()
        self._admit(index)

    def _admit(self, index: int) -> None:
        for team in self._teams:
            team.admit(index, self._games[index].obs)

    def close(self) -> None:
        for game in self._games:
            game.close()


class _Score:
    """An episode so far."""

    def __init__(self) -> None:
        self._length = 0
        self._returns: dict[AgentID, float] = {}
        self._last_infos: dict[AgentID, dict[str, float]] = {}
        self._info: dict[str, float] = {}

    def add(self, turn: Turn) -> None:
        if not np.isfinite(turn.reward):  # It may be that of an agent that did not act.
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
