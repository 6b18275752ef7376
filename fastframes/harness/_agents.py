"""The agents by name, and their options from presets, checkpoints and the user's settings."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from gymnasium import spaces

from fastframes.harness._a3c import A3C
from fastframes.harness._agent import Agent
from fastframes.harness._checkpoints import Checkpoint
from fastframes.harness._dqn import DQN
from fastframes.harness._options import Options, build_options
from fastframes.harness._ppo import PPO
from fastframes.harness._presets import PRESETS
from fastframes.harness._task import Task
from fastframes.harness._values import unknown

_AGENTS: dict[str, type[Agent[Any, Any]]] = {"ppo": PPO, "a3c": A3C, "dqn": DQN}

# These describe the machine or one invocation, so a checkpoint does not hand them on.
_NOT_INHERITED = ("device", "threads", "progress_bar", "log_level")


def agent_type(name: str) -> type[Agent[Any, Any]]:
    if name not in _AGENTS:
        raise unknown("agent", name, _AGENTS)
    return _AGENTS[name]


def resolve_options(
    agent: str, task: Task, settings: Mapping[str, Any], checkpoint: Checkpoint | None = None
) -> Options:
    """`settings` over the checkpoint's options if there is one, or else over a preset."""
    options = _layered(agent, task, settings, checkpoint)
    if options.policies != "auto":
        return options
    shared = not task.multi_agent or len(task.roles(options)) == 1
    return dataclasses.replace(options, policies="shared" if shared else "separate")


def _layered(
    agent: str, task: Task, settings: Mapping[str, Any], checkpoint: Checkpoint | None
) -> Options:
    options_type, presets = agent_type(agent).options_type, PRESETS[agent]
    if checkpoint is None:
        preset = str(settings.get("preset", _default_preset(task, presets))).lower()
        if preset not in presets:
            raise unknown(f"{agent} preset", preset, presets)
        return build_options(options_type, {**presets[preset], **settings, "preset": preset})
    if (trained := checkpoint.metadata["agent"]) != agent:
        raise ValueError(f"{checkpoint.path} was trained with {trained}, not {agent}")
    saved = checkpoint.metadata["options"]
    inherited = {name: value for name, value in saved.items() if name not in _NOT_INHERITED}
    if agent != "a3c":  # Then they are Ray's, and the next invocation may do without it.
        inherited.pop("workers", None)
    options = build_options(options_type, {**inherited, **settings})
    if options.preset != saved.get("preset"):
        raise ValueError(
            f"{checkpoint.path} was trained with preset {saved.get('preset')}, not "
            f"{options.preset}: to resume, change single options only"
        )
    return options


def _default_preset(task: Task, presets: Mapping[str, object]) -> str:
    if task.images:
        return "fast"
    if isinstance(task.action_space, spaces.Box) and "continuous" in presets:
        return "continuous"
    return "discrete"
