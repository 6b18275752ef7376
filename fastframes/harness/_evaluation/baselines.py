"""Agents that need no training, for any environment."""

import contextlib
import copy
import decimal
import itertools
import math
import random
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fastframes.harness._config.values import to_int
from fastframes.harness._envs import masks
from fastframes.harness._envs.adapters import SOLO, EnvAdapter
from fastframes.harness._envs.mobile import is_mobile
from fastframes.harness._evaluation import actions, cells
from fastframes.harness._evaluation.players import Team
from fastframes.harness._runtime.seeds import derive_seed


class _Baseline(Team):
    _adapter: EnvAdapter

    def __getstate__(self) -> dict[str, Any]:
        """A worker needs no environment that was played here."""
        return {name: value for name, value in vars(self).items() if name != "_adapter"}


class Random(_Baseline):
    def reset(self, adapter: EnvAdapter, seed: int) -> None:
        self._adapter = adapter
        # A copy for each, since agents may share one space, and the environment may draw from it.
        self._spaces = {
            agent: copy.deepcopy(adapter.action_spaces[agent]) for agent in adapter.agents
        }
        for index, space in enumerate(self._spaces.values()):
            space.seed(derive_seed(seed, index))

    def act(self, obs: Mapping[Any, Any]) -> Mapping[Any, Any]:
        return {agent: self._draw(agent) for agent in obs}

    def _draw(self, agent: Any) -> Any:
        space, mask = self._spaces[agent], self.mask(self._adapter, agent)
        return space.sample() if mask is None else masks.sample(space, mask, space.np_random)


class Fixed(_Baseline):
    """One action, then `noop_interval` no-ops, over and over.

    An illegal action gives way to the no-op, and that to the first legal action.
    """

    def __init__(self, action: Any = None, noop_interval: int = 0) -> None:
        self.action, self.noop_interval = action, to_int("noop_interval", noop_interval)

    def reset(self, adapter: EnvAdapter, seed: int) -> None:
        self._adapter, self._steps = adapter, 0
        spaces = adapter.action_spaces
        self._noops = {agent: actions.nearest(spaces[agent], 0) for agent in adapter.agents}
        self._actions = {agent: self._action_of(agent, spaces[agent]) for agent in adapter.agents}

    def _action_of(self, agent: Any, space: actions.Space) -> Any:
        if self.action is None:
            return actions.nearest(space, 1)
        if agent == SOLO or not isinstance(self.action, Mapping):
            return actions.parse(space, self.action)
        if agent not in self.action:
            raise ValueError(f"action has none for agent {agent!r}: give one for every agent")
        return actions.parse(space, self.action[agent])

    def act(self, obs: Mapping[Any, Any]) -> Mapping[Any, Any]:
        chosen = self._noops if self._steps % (self.noop_interval + 1) else self._actions
        self._steps += 1
        return {agent: copy.deepcopy(self._legal(agent, chosen[agent])) for agent in obs}

    def _legal(self, agent: Any, action: Any) -> Any:
        space, mask = self._adapter.action_spaces[agent], self.mask(self._adapter, agent)
        if mask is None:
            return action
        allowed = (one for one in (action, self._noops[agent]) if masks.allows(space, mask, one))
        return next(allowed, masks.first(space, mask))


class BruteForce(_Baseline):
    """Tries each legal joint action on a copy, and takes the first that pays most in all."""

    def __init__(self, max_actions: int = 10_000) -> None:
        self.max_actions = to_int("max_actions", max_actions, 1)

    def reset(self, adapter: EnvAdapter, seed: int) -> None:
        spaces = adapter.action_spaces
        total = math.prod(actions.count(spaces[agent]) for agent in adapter.agents)
        if total > self.max_actions:
            shown = f"{total:,}" if total < 10**24 else f"{decimal.Decimal(total):.1e}"
            raise ValueError(
                f"brute-force would try {shown} joint actions at each step, and max_actions is "
                f"{self.max_actions:,}: raise that, or choose another agent"
            )
        self._adapter = adapter

    def act(self, obs: Mapping[Any, Any]) -> Mapping[Any, Any]:
        adapter = self._adapter
        candidates: Iterable[Mapping[Any, Any]]
        if is_mobile(adapter.env):
            candidates, twin = cells.distinct_actions(adapter), cells.copier(adapter)
        else:
            joints = itertools.product(*map(self._members, obs))
            candidates, twin = (
                (dict(zip(obs, joint, strict=True)) for joint in joints),
                adapter.copy,
            )

        def reward(joint: Mapping[Any, Any]) -> float:
            with _draws_taken_back():
                return twin().step(copy.deepcopy(joint)).reward

        return max(candidates, key=reward)

    def _members(self, agent: Any) -> list[Any]:
        space, mask = self._adapter.action_spaces[agent], self.mask(self._adapter, agent)
        return [a for a in actions.members(space) if mask is None or masks.allows(space, mask, a)]


@contextlib.contextmanager
def _draws_taken_back() -> Iterator[None]:
    """Those from Python's and NumPy's generators, which a copy shares with its original."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
