"""One interface over an environment of one agent, of a dict of agents, or of PettingZoo's."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.utils import EzPickle

AgentID = Hashable
SOLO = "agent"  # The one agent of a single-agent environment.

_PARALLEL_API = ("reset", "step", "observation_space", "action_space")


@dataclass(frozen=True)
class Exit:
    """How an agent's part ended. Unless `terminated`, it was cut short."""

    obs: Any  # None if the environment gave no final observation.
    terminated: bool


@dataclass
class Turn:
    """The result of a step. `obs` has the agents that act next, `left` those that acted last."""

    obs: dict[AgentID, Any]
    rewards: dict[AgentID, float]
    left: dict[AgentID, Exit]
    done: bool
    info: Mapping[str, Any]
    agent_infos: Mapping[AgentID, Mapping[str, Any]] = field(default_factory=dict)

    @property
    def reward(self) -> float:
        return sum(self.rewards.values(), 0.0)


class EnvAdapter(ABC):
    """An environment with its own observations and actions, each in a dict by agent."""

    multi_agent = True
    observation_spaces: dict[AgentID, spaces.Space[Any]]
    action_spaces: dict[AgentID, spaces.Space[Any]]

    def __init__(self, env: Any, remake: Callable[[], Any], episode_length: int | None) -> None:
        self.env, self._remake, self._episode_length = env, remake, episode_length
        self.observation_spaces, self.action_spaces = self._spaces()
        self.agents = tuple(self.action_spaces)
        self.obs: dict[AgentID, Any] = {}
        self.info: Mapping[Any, Any] = {}  # as the last reset or step gave it
        self.has_masks: dict[AgentID, bool] = {}  # whether each came with an action mask
        self._time = 0
        self._seed: int | None = None
        self._actions: list[Mapping[AgentID, Any]] = []  # Since a seeded reset, for `copy`.

    @abstractmethod
    def _spaces(self) -> tuple[dict[AgentID, Any], dict[AgentID, Any]]: ...

    @abstractmethod
    def _step(self, actions: Mapping[AgentID, Any]) -> Turn: ...

    def _first(self, obs: Any) -> dict[AgentID, Any]:
        return dict(obs)

    def _step_env(self, action: Any) -> Any:
        result = self.env.step(action)
        self.info = result[-1]
        return result

    def reset(self, seed: int | None = None, copyable: bool = True) -> dict[AgentID, Any]:
        """Unless `copyable`, actions are not kept for `copy`: an endless episode has too many."""
        self._time, self._seed, self._actions = 0, seed if copyable else None, []
        obs, info = self.env.reset() if seed is None else self.env.reset(seed=seed)
        self.obs, self.info = self._known(self._first(obs)), info or {}
        return self.obs

    def step(self, actions: Mapping[AgentID, Any]) -> Turn:
        if self._seed is not None:
            self._actions.append({agent: copy.copy(action) for agent, action in actions.items()})
        turn = self._step(actions)
        self._time += 1
        if turn.done or self._time == self._episode_length:
            cut = {agent: Exit(obs, False) for agent, obs in turn.obs.items() if agent in self.obs}
            turn.obs, turn.left, turn.done = {}, turn.left | cut, True
        self.obs = self._known(turn.obs)
        return turn

    def _known(self, obs: dict[AgentID, Any]) -> dict[AgentID, Any]:
        for agent in obs:
            if agent not in self.action_spaces:
                raise ValueError(f"agent {agent!r} is not among those declared: {self.agents}")
        return obs

    def render(self) -> Any:
        return self.env.render()

    @property
    def fps(self) -> float:
        return float(getattr(self.env, "metadata", {}).get("render_fps") or 30)

    def copy(self) -> "EnvAdapter":
        """An independent environment in the same state."""
        # A deep copy of an EzPickle is a new environment, not one in the same state.
        if not isinstance(getattr(self.env, "unwrapped", None), EzPickle):
            try:
                twin = copy.copy(self)
                twin.env, twin.obs = copy.deepcopy((self.env, self.obs))
                twin._actions = list(self._actions)
                return twin
            except Exception:  # Emulators, locks and windows each refuse in their own way.
                pass
        if self._seed is None:
            raise ValueError("this environment can be copied only after a reset with a seed")
        twin = type(self)(self._remake(), self._remake, self._episode_length)
        twin.reset(self._seed)
        for actions in self._actions:
            twin.step(actions)
        return twin

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def __enter__(self) -> "EnvAdapter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Single(EnvAdapter):
    multi_agent = False

    def _spaces(self) -> tuple[dict[AgentID, Any], dict[AgentID, Any]]:
        return {SOLO: self.env.observation_space}, {SOLO: self.env.action_space}

    def _first(self, obs: Any) -> dict[AgentID, Any]:
        return {SOLO: obs}

    def _step(self, actions: Mapping[AgentID, Any]) -> Turn:
        obs, reward, terminated, truncated, info = self._step_env(actions[SOLO])
        if terminated or truncated:
            return Turn({}, {SOLO: float(reward)}, {SOLO: Exit(obs, bool(terminated))}, True, info)
        return Turn({SOLO: obs}, {SOLO: float(reward)}, {}, False, info)


class _Dicts(EnvAdapter):
    """A Gymnasium environment with dicts by agent, as mobile-env has, and one pair of end flags.

    The agents present are the keys of the observation.
    """

    def _spaces(self) -> tuple[dict[AgentID, Any], dict[AgentID, Any]]:
        return dict(self.env.observation_space.spaces), dict(self.env.action_space.spaces)

    def _step(self, actions: Mapping[AgentID, Any]) -> Turn:
        obs, rewards, terminated, truncated, info = self._step_env(dict(actions))
        if not isinstance(rewards, Mapping) or isinstance(terminated, Mapping):
            raise ValueError(
                "an environment with the same keys in its observations and actions is taken for "
                "multi-agent, and must give a dict of rewards and plain end flags, not "
                f"{rewards!r} and {terminated!r}"
            )
        left = {
            agent: Exit(obs.get(agent), bool(terminated))
            for agent in self.obs
            if terminated or agent not in obs
        }
        staying = {} if terminated else dict(obs)
        return Turn(staying, _floats(rewards), left, bool(terminated or truncated), info)


class _Parallel(EnvAdapter):
    """PettingZoo's parallel interface. The episode is over when no agent is left."""

    def _spaces(self) -> tuple[dict[AgentID, Any], dict[AgentID, Any]]:
        agents = getattr(self.env, "possible_agents", None)
        if not agents:
            raise ValueError("a parallel environment must list its agents in possible_agents")
        return (
            {agent: self.env.observation_space(agent) for agent in agents},
            {agent: self.env.action_space(agent) for agent in agents},
        )

    def _first(self, obs: Any) -> dict[AgentID, Any]:
        return {agent: obs[agent] for agent in self.env.agents if agent in obs}

    def _step(self, actions: Mapping[AgentID, Any]) -> Turn:
        obs, rewards, terminated, truncated, infos = self._step_env(dict(actions))
        staying = {
            agent: obs[agent]
            for agent in self.env.agents
            if agent in obs and not (terminated.get(agent) or truncated.get(agent))
        }
        left = {
            agent: Exit(obs.get(agent), bool(terminated.get(agent) or not truncated.get(agent)))
            for agent in self.obs
            if agent not in staying
        }
        own = {agent: infos[agent] for agent in self.agents if agent in infos}
        common = {name: value for name, value in infos.items() if name not in own}
        return Turn(staying, _floats(rewards), left, not staying, common, own)


def _floats(rewards: Mapping[AgentID, Any]) -> dict[AgentID, float]:
    return {agent: float(reward) for agent, reward in rewards.items()}


def adapter_type(env: Any, name: str) -> type[EnvAdapter]:
    """The interface that `env` speaks."""
    if isinstance(env, gymnasium.Env):
        observations, actions = env.observation_space, env.action_space
        by_agent = (
            isinstance(observations, spaces.Dict)
            and isinstance(actions, spaces.Dict)
            and set(observations.spaces) == set(actions.spaces)
        )
        return _Dicts if by_agent else _Single
    if hasattr(env, "agent_iter"):
        raise TypeError(f"{name} returns PettingZoo's turn-based interface: use its parallel_env")
    if all(callable(getattr(env, method, None)) for method in _PARALLEL_API):
        return _Parallel
    raise TypeError(
        f"{name} must return a gymnasium.Env or a PettingZoo ParallelEnv, not {type(env)}"
    )
