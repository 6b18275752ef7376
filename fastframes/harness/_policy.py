"""A trained agent, playing one game."""

from collections.abc import Mapping
from typing import Any

import torch

from fastframes.harness._agents import agent_type, resolve_options
from fastframes.harness._checkpoints import Checkpoint
from fastframes.harness._games import AgentID
from fastframes.harness._inputs import Observer
from fastframes.harness._memory import Memory
from fastframes.harness._task import Task


class Policy:
    """Acts on a `Game`'s observations, and keeps each agent's frame stack and LSTM state."""

    def __init__(self, task: Task, checkpoint: Checkpoint, explore: bool = False) -> None:
        name = checkpoint.metadata["agent"]
        self.options, self._explore = resolve_options(name, task, {}, checkpoint), explore
        self._agent = agent_type(name)(task, self.options)
        self._agent.load_network(checkpoint)
        self._index = {
            agent: index for index, role in enumerate(self._agent.roles) for agent in role.agents
        }
        self._present: dict[AgentID, tuple[Observer, Memory | None]] = {}

    def reset(self) -> None:
        self._present = {}

    @torch.no_grad()
    def act(self, obs: Mapping[AgentID, Any]) -> dict[AgentID, Any]:
        """Call it once at every step. An agent that was absent from the last call starts afresh."""
        self._present = {agent: self._present.get(agent) or self._admit(agent) for agent in obs}
        actions = {}
        for agent, (observer, memory) in self._present.items():
            index = self._index[agent]
            chosen = self._agent.act([observer(obs[agent])], self._explore, index, memory)
            actions[agent] = self._agent.networks[index].distribution.to_env(chosen)[0]
        return actions

    def _admit(self, agent: AgentID) -> tuple[Observer, Memory | None]:
        index = self._index[agent]
        return self._agent.roles[index].observer(), self._agent.networks[index].blank_memory(1)
