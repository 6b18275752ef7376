"""Atari in colour, for those who watch."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from fastframes.harness._config.options import Options
from fastframes.harness._envs.adapters import EnvAdapter
from fastframes.harness._envs.atari import emulators
from fastframes.harness._envs.factory import EnvFactory


def watched_adapter(factory: EnvFactory, options: Options) -> EnvAdapter:
    """An environment whose `render` gives a picture, if it can."""
    adapter = factory.adapter(options, "rgb_array")
    if factory.atari is not None:
        twin = emulators(factory.atari, options, grayscale=False, img_height=210, img_width=160)
        adapter.env = _ColourScreen(adapter.env, twin)
    return adapter


class _ColourScreen(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The emulator gives only the agent's grey frames, so a second one plays the same game."""

    def __init__(self, env: gymnasium.Env[Any, Any], twin: Any) -> None:
        super().__init__(env)
        self._twin = twin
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
