"""GenRL's `FrameStack` and `LazyFrames`."""

from typing import Any

from fastframes._frames import FrameDeque, LazyFrames
from fastframes._wrappers.fields import stack_size, stacked_space
from fastframes._wrappers.library import library_of
from fastframes.compat._box_stacker import BoxStacker
from fastframes.compat._old_api import OldApi, four_values

__all__ = ["FrameStack", "LazyFrames"]


class FrameStack(BoxStacker, OldApi):
    """GenRL's `FrameStack`: observations are new arrays of shape `(1, framestack, *shape)`.

    The observation space has no leading 1, as in GenRL. `reset` gives the observation and `step`
    four values, whichever version of gym or Gymnasium `env` comes from.

    Args:
        env: A gym or Gymnasium environment.
        framestack: The frames in an observation, from 1 to 1,024.
        compress: Has no effect, since no frame outlives the stack.

    Raises:
        TypeError: `env` is not a single gym or Gymnasium environment with a Box of observations.
        ValueError: `framestack` is out of range, or a stack is over 256 MiB.

    Example:
        >>> import gymnasium
        >>> from fastframes.compat.genrl import FrameStack
        >>> FrameStack(gymnasium.make("CartPole-v1"), 3).reset().shape
        (1, 3, 4)
    """

    def __init__(self, env: Any, framestack: int = 4, compress: bool = True) -> None:
        self._wrap(env, {"framestack": framestack, "compress": compress})
        self.framestack = stack_size(framestack, "framestack")
        self._stack_boxes(FrameDeque(self.framestack, compress=False), lazy=False)
        self.observation_space = stacked_space(
            env.observation_space, self.framestack, library_of(env)
        )

    def reset(self, **kwargs: Any) -> Any:
        return self._restart(OldApi.reset(self, **kwargs))[None]

    def step(self, action: Any) -> Any:
        result = BoxStacker.step(self, action)
        return four_values(result[0][None], result)
