"""The protocol of agents, and the two kinds that come from outside: trained, and the user's."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from fastframes.harness._checkpoints import Checkpoint
from fastframes.harness._games import SOLO, Game
from fastframes.harness._options import Options
from fastframes.harness._policy import Policy
from fastframes.harness._task import Task


@runtime_checkable
class Player(Protocol):
    """An agent that `Simulation.run` can evaluate."""

    def reset(self, env: Any, seed: int) -> None:
        """Forget the last episode. `env` has just been reset, and `seed` is for own draws."""

    def act(self, obs: Any) -> Any:
        """The action for `obs`. With several agents, both are dicts by agent."""


class Team(ABC):
    """A `Player` that sees every environment as a `Game`: with dicts, even for one agent."""

    @abstractmethod
    def reset(self, game: Game, seed: int) -> None: ...

    @abstractmethod
    def act(self, obs: Mapping[Any, Any]) -> Mapping[Any, Any]: ...

    def check(self, task: Task, options: Options) -> None:
        """Raise now if this task cannot be played."""
        with task.game(options) as game:
            copy.copy(self).reset(game, 0)


class Trained(Team):
    def __init__(self, task: Task, checkpoint: Checkpoint, explore: bool) -> None:
        self._arguments = task, checkpoint, explore
        self._policy = Policy(task, checkpoint, explore)
        self.options = self._policy.options

    def __reduce__(self) -> tuple[Any, ...]:
        # The checkpoint holds the tensors that it has read, so training may prune its folder.
        return Trained, self._arguments

    def check(self, task: Task, options: Options) -> None:
        """The policy has compared the spaces."""

    def reset(self, game: Game, seed: int) -> None:
        self._policy.reset()

    def act(self, obs: Mapping[Any, Any]) -> Mapping[Any, Any]:
        return self._policy.act(obs)


class Custom(Team):
    def __init__(self, player: Player, multi_agent: bool) -> None:
        self._player, self._multi_agent = player, multi_agent

    def check(self, task: Task, options: Options) -> None:
        """A user's agent is reset only for an episode that it plays."""

    def reset(self, game: Game, seed: int) -> None:
        self._player.reset(game.env, seed)

    def act(self, obs: Mapping[Any, Any]) -> Mapping[Any, Any]:
        if not self._multi_agent:
            return {SOLO: self._player.act(obs[SOLO])}
        actions = self._player.act(dict(obs))
        if not isinstance(actions, Mapping) or not actions.keys() >= obs.keys():
            raise TypeError(
                f"{type(self._player).__name__}.act must return a dict with an action for each "
                f"of {list(obs)}, not {actions!r}"
            )
        return {agent: actions[agent] for agent in obs}
