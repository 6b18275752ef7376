"""The numbers of an episode's steps: their means and deviations, and tables by agent."""

import math
import numbers
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastframes.harness._envs.adapters import Turn

# For each agent, its value at each step that had one.
Table = dict[Any, dict[int, float]]


class Metrics:
    def __init__(self, agents: tuple[Any, ...], multi_agent: bool, keep_tables: bool) -> None:
        self._agents, self._multi_agent, self._keep_tables = set(agents), multi_agent, keep_tables
        self._values: defaultdict[str, list[float]] = defaultdict(list)
        self._return = 0.0
        self.steps = 0
        self.tables: dict[str, Table] = {}

    def add(self, turn: Turn, by_agent: Mapping[str, Mapping[Any, Any]]) -> None:
        """Count a step. `by_agent` has metrics beyond the turn's, for the tables alone."""
        if not math.isfinite(turn.reward):
            raise FloatingPointError("the environment gave a NaN or infinite reward")
        self._return += float(turn.reward)
        self._values["reward"].append(turn.reward)
        if self._multi_agent:
            by_agent = {"reward": turn.rewards, **by_agent}
        for name, values in by_agent.items():
            for agent, value in values.items():
                self._tabulate(name, agent, value)
        for name, value in turn.info.items():
            self._add_common(f"info/{name}", value)
        for agent, info in turn.agent_infos.items() if self._multi_agent else ():
            for name, value in info.items():
                self._count(f"info/{name}", value)
                self._tabulate(f"info/{name}", agent, value)
        self.steps += 1

    def _add_common(self, name: str, value: Any) -> None:
        if not isinstance(value, Mapping):
            self._count(name, value)
            return
        for key, part in value.items():
            # Users and stations are alike, so they are pooled. Named entries may be anything.
            alike = isinstance(key, numbers.Integral) or key in self._agents
            self._count(name if alike else f"{name}/{key}", part)
            self._tabulate(name, key, part)

    def _count(self, name: str, value: Any) -> None:
        if (number := _number(value)) is not None and math.isfinite(number):
            self._values[name].append(number)

    def _tabulate(self, name: str, agent: Any, value: Any) -> None:
        if self._keep_tables and (number := _number(value)) is not None:
            self.tables.setdefault(name, {}).setdefault(agent, {})[self.steps] = number

    def summary(self, duration: float) -> dict[str, float]:
        row = {"return": self._return, "length": self.steps, "duration": duration}
        for name, values in self._values.items():
            row[f"{name}_mean"], row[f"{name}_std"] = float(np.mean(values)), float(np.std(values))
        return row


def _number(value: Any) -> float | None:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    try:
        return float(value) if isinstance(value, numbers.Real | np.bool_) else None
    except OverflowError:  # An integer that is a hash or a seed, not a measure.
        return None
