"""What the frame stackers of gym, GenRL and Baselines have in common."""

from typing import Any

import numpy as np

from fastframes._frames import FrameDeque
from fastframes._wrappers.fields import Array, Fields
from fastframes._wrappers.library import library_of
from fastframes._wrappers.stacker import Stacker


class BoxStacker(Stacker):
    """Stacks arrays as those libraries do: whatever the space declares, and promoting dtypes."""

    def _stack_boxes(self, deque: FrameDeque, lazy: bool = True) -> None:
        library, space = library_of(self.env), self.env.observation_space
        if not isinstance(space, library.spaces.Box):
            raise NotABoxError(
                f"{type(self).__name__} needs a Box observation space, not {space}: "
                "fastframes.FrameStack stacks the others"
            )
        self._stack_in([deque], Fields(space, library), lazy=lazy)

    def _frames_of(self, obs: Any) -> list[Array]:
        frame = np.asarray(obs)
        if self._dtypes is None:
            return [frame]
        dtype = np.promote_types(frame.dtype, self._dtypes[0])
        if dtype != self._dtypes[0]:
            oldest, *others = (held.astype(dtype) for held in self._held())
            self._deques[0].reset(oldest)
            for other in others:
                self._deques[0].append(other)
            self._dtypes = [dtype]
        if frame.dtype == dtype:
            self._direct = self._deques[0]
        return [frame.astype(dtype, copy=False)]

    def _held(self) -> list[Array]:
        """Return copies of the frames in the window, oldest first."""
        deque = self._deques[0]
        return [deque.stack()._frame(i) for i in range(len(deque))]


class NotABoxError(TypeError, AttributeError):
    """Also an `AttributeError`, as the originals fail on reading `observation_space.low`."""
