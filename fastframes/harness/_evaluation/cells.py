"""mobile-env's cell selection, where each user toggles one base station a step, or waits.

Action 0 waits, and action `s + 1` toggles station `s`.
"""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes.harness._config.values import to_float
from fastframes.harness._envs.adapters import SOLO, EnvAdapter
from fastframes.harness._envs.mobile import is_mobile
from fastframes.harness._evaluation.players import Team


class _Heuristic(Team):
    """Each user moves towards a set of stations, from its own part of the observation.

    It drops those that it should not hold, weakest first, then adds the rest, strongest first.
    """

    @abstractmethod
    def wanted(self, snrs: NDArray[Any]) -> NDArray[np.bool_]: ...

    def reset(self, adapter: EnvAdapter, seed: int) -> None:
        if not is_mobile(adapter.env):
            raise ValueError(
                "greedy-best, greedy-all and dynamic choose base stations: use an environment of "
                "mobile-env, such as mobile-small-central-v0, or another agent"
            )
        core = adapter.env.unwrapped
        self._columns: dict[str, slice] = {}
        self._width = 0
        for name in getattr(core.handler, "features", ()):
            start, self._width = self._width, self._width + core.feature_sizes[name]
            self._columns[name] = slice(start, self._width)
        if not {"connections", "snrs"} <= self._columns.keys():
            raise ValueError(
                'this agent needs a handler with the features "connections" and "snrs"'
            )

    def act(self, obs: Mapping[Any, Any]) -> Mapping[Any, Any]:
        if SOLO in obs:
            users = np.reshape(obs[SOLO], (-1, self._width))
            return {SOLO: np.array([self._toggle(user) for user in users])}
        return {agent: self._toggle(user) for agent, user in obs.items()}

    def _toggle(self, user: NDArray[Any]) -> int:
        """Drop the weakest unwanted station, or else add the strongest that is missing."""
        connected, snrs = user[self._columns["connections"]] > 0, user[self._columns["snrs"]]
        wanted = self.wanted(snrs)
        if (unwanted := connected & ~wanted).any():
            return 1 + int(np.where(unwanted, snrs, np.inf).argmin())
        if (missing := wanted & ~connected).any():
            return 1 + int(np.where(missing, snrs, -np.inf).argmax())
        return 0


class GreedyBest(_Heuristic):
    def wanted(self, snrs: NDArray[Any]) -> NDArray[np.bool_]:
        return np.equal(np.arange(len(snrs)), snrs.argmax())


class GreedyAll(_Heuristic):
    def wanted(self, snrs: NDArray[Any]) -> NDArray[np.bool_]:
        return np.ones(len(snrs), bool)


class Dynamic(_Heuristic):
    def __init__(self, epsilon: float = 0.8) -> None:
        self.epsilon = to_float("epsilon", epsilon, 0, 1)

    def wanted(self, snrs: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(snrs >= self.epsilon * snrs.max())


def distinct_actions(adapter: EnvAdapter) -> Iterator[Mapping[Any, Any]]:
    """All joint actions but those that toggle a station out of reach, which is to wait."""
    core = adapter.env.unwrapped
    users = sorted(core.users) if SOLO in adapter.obs else list(adapter.obs)

    def choices(user: Any) -> Sequence[int]:
        reachable = core.available_connections(core.users[user])
        return [0, *sorted(station.bs_id + 1 for station in reachable)]

    for joint in itertools.product(*map(choices, users)):
        yield (
            {SOLO: np.array(joint)} if SOLO in adapter.obs else dict(zip(users, joint, strict=True))
        )


def copier(adapter: EnvAdapter) -> Callable[[], EnvAdapter]:
    """Makes copies that share the signal strengths which they work out: most of a step's time."""
    channel = adapter.env.unwrapped.channel
    if not type(channel).__module__.startswith("mobile_env."):  # A user's may fade at random.
        return adapter.copy
    known: dict[tuple[Any, ...], float] = {}

    def snr(station: Any, user: Any) -> float:
        key = station.bs_id, user.ue_id, user.x, user.y
        if key not in known:
            known[key] = channel.snr(station, user)
        return known[key]

    def make() -> EnvAdapter:
        twin = adapter.copy()
        twin.env.unwrapped.channel.snr = snr
        return twin

    return make


def user_metrics(adapter: EnvAdapter) -> dict[str, dict[Any, float]]:
    """Each active user's figures of the last step, of which `info` has only the means."""
    core = adapter.env.unwrapped
    return {
        "utility": {user.ue_id: utility for user, utility in core.utilities.items()},
        "datarate": {user.ue_id: core.macro[user] for user in core.utilities},
    }
