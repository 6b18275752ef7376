"""Atari in colour, for those who watch."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from fastframes.harness._atari import AtariGame
from fastframes.harness._games import Game
from fastframes.harness._options import Options
from fastframes.harness._registry import find
from fastframes.harness._task import Task


def watched_game(task: Task, options: Options) -> Game:
    """A game whose `render` gives a picture, if its environment can."""
    game = task.game(options, "rgb_array")
    if task.id is not None and isinstance(game.env, AtariGame):
        game.env = _ColourScreen(game.env, task.id, options)
    return game


class _ColourScreen(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The emulator gives only the agent's grey frames, so a second one plays the same game."""

    def __init__(self, env: AtariGame, env_id: str, options: Options) -> None:
        from ale_py.vector_env import AtariVectorEnv

        super().__init__(env)
        spec = find(env_id).spec
        assert spec is not None
        rules, sticky = spec.kwargs, options.sticky_actions
        self._twin: Any = AtariVectorEnv(
            rules["game"],
            1,
            repeat_action_probability=(
                rules.get("repeat_action_probability", 0.25) if sticky is None else sticky
            ),
            full_action_space=rules.get("full_action_space", False),
            num_threads=1,
            stack_num=1,
            grayscale=False,
            img_height=210,
            img_width=160,
        )
        self.metadata = {"render_fps": 15}  # A step is 4 of the console's 60 frames a second.

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._screen: NDArray[np.uint8] = self._twin.reset(seed=seed)[0][0, 0]
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._screen = self._twin.step(np.array([action], np.int64))[0][0, 0]
        return self.env.step(action)

    def render(self) -> Any:
        return self._screen

    def close(self) -> None:
        self._twin = None
        super().close()
