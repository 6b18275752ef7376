"""GenRL's `FrameStack` and `LazyFrames`."""

from typing import Any

from fastframes._frames import FrameDeque, LazyFrames
from fastframes._wrappers.fields import stack_size, stacked_space
from fastframes._wrappers.library import library_of
from fastframes.compat._box_stacker import BoxStacker
from fastframes.compat._old_api import OldApi, four_values

__all__ = ["FrameStack", "LazyFrames"]


class FrameStack(BoxStacker, OldApi):
    """Observe the last `framestack` frames as a new array of shape `(1, framestack, *shape)`.

    The observation space has no leading 1, as in GenRL. `reset` gives the observation and `step`
    four values, whichever version of gym or Gymnasium `env` comes from. Only the window's frames
    are kept, so `compress` has nothing to do.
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
