"""A task that only a policy with a memory can solve. Its id is `benchmarks.recall:Recall-v0`."""

from typing import Any

import gymnasium
from gymnasium import spaces

SYMBOLS = 4
LENGTH = 12


class Recall(gymnasium.Env[tuple[int, int], int]):
    """Shows the time and a random symbol at each step. The last action must name the first symbol.

    That pays 1, so guessing scores 1 / SYMBOLS.
    """

    def __init__(self) -> None:
        self.observation_space = spaces.Tuple(map(spaces.Discrete, (LENGTH + 1, SYMBOLS)))
        self.action_space = spaces.Discrete(SYMBOLS)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[tuple[int, int], dict[str, Any]]:
        super().reset(seed=seed)
        self._time, self._symbols = 0, self.np_random.integers(SYMBOLS, size=LENGTH + 1).tolist()
        return (0, self._symbols[0]), {}

    def step(self, action: int) -> tuple[tuple[int, int], float, bool, bool, dict[str, Any]]:
        self._time += 1
        ended = self._time == LENGTH
        reward = float(ended and action == self._symbols[0])
        return (self._time, self._symbols[self._time]), reward, ended, False, {}


gymnasium.register("Recall-v0", "benchmarks.recall:Recall")
