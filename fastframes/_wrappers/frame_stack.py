"""The last few observations of one environment."""

from typing import Any

from fastframes._frames import FrameDeque
from fastframes._limits import SIZE_LIMIT
from fastframes._wrappers.fields import Array, Fields, fits_deque, stack_size, stacked_space
from fastframes._wrappers.library import library_of
from fastframes._wrappers.stacker import Stacker


class FrameStack(Stacker):
    """Observe the last `framestack` frames, oldest first, with shape `(framestack, *frame_shape)`.

    An instance is a `Wrapper` of the library that `env` comes from, gym or Gymnasium, and `step`
    and `reset` follow `env`'s own convention. Dict and tuple observations are stacked by field.

    Args:
        env: A gym or Gymnasium environment.
        framestack: The number of frames in an observation.
        compress: Whether frames that outlive the window are kept LZ4-compressed.
        padding: What precedes an episode's first frame: `"reset"` (that frame), `"zero"` (the
            value of the space nearest to zero) or a frame.
        lazy: Whether observations are `LazyFrames`, which share their frames, or new arrays.
    """

    def __init__(
        self,
        env: Any,
        framestack: int = 4,
        compress: bool = True,
        *,
        padding: Any = "reset",
        lazy: bool = True,
    ) -> None:
        self._wrap(
            env, {"framestack": framestack, "compress": compress, "padding": padding, "lazy": lazy}
        )
        library = library_of(env)
        self.framestack = stack_size(framestack, "framestack")
        fields = Fields(env.observation_space, library)
        fields.require_arrays("FrameStack")
        for space, label in zip(fields.spaces, fields.labels, strict=True):
            if not fits_deque(space, self.framestack):
                raise ValueError(
                    f"framestack={framestack} frames of observation_space{label}, which has shape "
                    f"{space.shape} and dtype {space.dtype}, pass the limit of {SIZE_LIMIT}"
                )
        deques = [FrameDeque(self.framestack, compress) for _ in fields.spaces]
        self._stack_in(deques, fields, fields.padding(padding), lazy)
        self.observation_space = stacked_space(env.observation_space, self.framestack, library)

    def _frames_of(self, obs: Any) -> list[Array]:
        frames = self._fields.arrays(obs)
        if self._dtypes is not None:
            self._fields.require_dtypes(frames, self._dtypes)
        return frames
