"""The protocol of agents, and the two kinds that come from outside: trained, and the user's."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch

from fastframes.harness._algorithms import state
from fastframes.harness._algorithms.learners import Learners, Recipe, choose
from fastframes.harness._config.options import Options
from fastframes.harness._envs import masks
from fastframes.harness._envs.adapters import SOLO, AgentID, EnvAdapter
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._envs.inputs import Observer
from fastframes.harness._runs.checkpoints import Checkpoint


@runtime_checkable
class Player(Protocol):
    """The protocol of an agent that `Simulation.run` can play. No base class is needed.

    Give `Simulation` an object, a class or "module:Class" as its agent. Each worker process gets a
    copy, which cloudpickle makes.

    Example:
        >>> from fastframes.harness import Simulation
        >>> class Leaner:
        ...     def reset(self, env, seed):
        ...         pass
        ...
        ...     def act(self, obs):
        ...         return int(obs[2] + 0.5 * obs[3] > 0)
        >>> Simulation("CartPole-v1", Leaner, seed=0).run(1, episode_length=100).returns
        [100.0]
    """

    def reset(self, env: Any, seed: int) -> None:
        """Forget the last episode, or the results will depend on the number of workers.

        Args:
            env: The environment, which has just been reset.
            seed: The seed for any draws of your own.
        """

    def act(self, obs: Any) -> Any:
        """Choose an action.

        Args:
            obs: The environment's own observation. For Atari that is one grey 84x84 frame. With
                several agents it is a dict of those that are present.

        Returns:
            The action or, with several agents, a dict of them.
        """


class Team(ABC):
    """A `Player` that sees every environment as an `EnvAdapter`: with dicts, even for one agent."""

    mask_key = masks.OFF  # A baseline takes only the actions that these masks allow.

    @abstractmethod
    def reset(self, adapter: EnvAdapter, seed: int) -> None: ...

    @abstractmethod
    def act(self, obs: Mapping[Any, Any]) -> Mapping[Any, Any]: ...

    def mask(self, adapter: EnvAdapter, agent: AgentID) -> masks.Mask | None:
        return masks.legal(adapter, agent, adapter.obs[agent], self.mask_key)

    def check(self, factory: EnvFactory, options: Options) -> None:
        """Raise now if this environment cannot be played."""
        with factory.adapter(options) as adapter:
            copy.copy(self).reset(adapter, 0)


class Trained(Team):
    def __init__(self, recipe: Recipe, checkpoint: Checkpoint, explore: bool) -> None:
        self._arguments, self._explore = (recipe, checkpoint, explore), explore
        learners = Learners(recipe)
        learners.load_weights(checkpoint)
        for member in learners.members:
            for module in (*state.modules(member).values(), *member._encoders):
                module.eval()
        self._learner_of = {a: member for member in learners.members for a in member._role.agents}

    def __reduce__(self) -> tuple[Any, ...]:
        # The checkpoint holds the tensors that it has read, so training may prune its folder.
        return Trained, self._arguments

    def check(self, factory: EnvFactory, options: Options) -> None:
        """Loading has compared the spaces."""

    def reset(self, adapter: EnvAdapter, seed: int) -> None:
        self._adapter = adapter
        self._present: dict[AgentID, Callable[[Any], Any]] = {}

    @torch.no_grad()
    def act(self, obs: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """An agent that was absent from the last call starts afresh."""
        self._present = {agent: self._present.get(agent) or self._admit(agent) for agent in obs}
        return {agent: play(obs[agent]) for agent, play in self._present.items()}

    def _admit(self, agent: AgentID) -> Callable[[Any], Any]:
        learner = self._learner_of[agent]
        role, player = learner._role, learner.player(self._explore)
        observe = Observer(role, self._adapter, agent)

        def play(obs: Any) -> Any:
            batch = role.fields.join(np.array([array]) for array in observe(obs))
            return choose(learner, player, batch)[0]

        return play


class Custom(Team):
    def __init__(self, player: Player, multi_agent: bool) -> None:
        self._player, self._multi_agent = player, multi_agent

    def check(self, factory: EnvFactory, options: Options) -> None:
        """A user's agent is reset only for an episode that it plays."""

    def reset(self, adapter: EnvAdapter, seed: int) -> None:
        self._player.reset(adapter.env, seed)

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
