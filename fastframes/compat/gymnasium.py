"""`FrameStackObservation` of Gymnasium 1.x."""

import collections
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from fastframes._extras import require
from fastframes._frames import FrameDeque
from fastframes._wrappers.fields import Array, Fields, fits_deque
from fastframes._wrappers.library import version_of
from fastframes._wrappers.stacker import Stacker
from fastframes.compat._window import READ_ONLY, Window, read_only

__all__ = ["FrameStackObservation"]

_gymnasium = require("gymnasium", "gymnasium", __name__)
if version_of(_gymnasium) < (1, 0):
    raise ImportError(
        f"{__name__} needs Gymnasium 1.0 or later, not {_gymnasium.__version__}: upgrade it, or "
        "use fastframes.compat.gym.FrameStack"
    )
if TYPE_CHECKING:
    _Original = Any
else:
    _Original = _gymnasium.wrappers.FrameStackObservation


class FrameStackObservation(Stacker, _Original):  # type: ignore[misc]
    """Gymnasium's `FrameStackObservation`, made faster. Observations are new arrays.

    Spaces of text, sequences or graphs, and stacks over 1,024 frames or 256 MiB, are left to
    Gymnasium's own code.

    `obs_queue` is a read-only copy of the window, and `stacked_obs` is unused.

    Args:
        env: A Gymnasium 1.x environment.
        stack_size: The frames in an observation.
        padding_type: What comes before an episode's first frame: "reset", "zero" or a frame.

    Raises:
        TypeError: `stack_size` is not an integer.
        ValueError: `stack_size` is below 1, or `padding_type` is none of the three.

    Example:
        >>> import gymnasium
        >>> from fastframes.compat.gymnasium import FrameStackObservation
        >>> obs, info = FrameStackObservation(gymnasium.make("CartPole-v1"), 3).reset()
        >>> obs.shape
        (3, 4)
    """

    _native = False  # Until the original's constructor has run.

    def __init__(self, env: Any, stack_size: int, *, padding_type: Any = "reset") -> None:
        _Original.__init__(self, env, stack_size, padding_type=deepcopy(padding_type))
        fields = Fields(env.observation_space, _gymnasium)
        self._native = all(fits_deque(space, stack_size) for space in fields.spaces)
        deques = [FrameDeque(stack_size, False) for _ in fields.spaces] if self._native else []
        self._stack_in(deques, fields, lazy=False)
        if self._native:
            self._restart(self.padding_value)  # The original can step before its first reset.
            if self.padding_type != "reset":
                self._padding = self._frames_of(self.padding_value)

    @property
    def obs_queue(self) -> collections.deque[Any]:
        """The window. It is a read-only copy where the frames are in native deques."""
        if not self._native:
            return self._queue
        stacks = read_only(deque._array() for deque in self._deques)
        return Window(
            (self._fields.join(stack[i] for stack in stacks) for i in range(self.stack_size)),
            self.stack_size,
        )

    @obs_queue.setter
    def obs_queue(self, queue: collections.deque[Any]) -> None:
        if self._native:
            raise ValueError(READ_ONLY)
        self._queue = queue

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if not self._native:
            result = _Original.reset(self, seed=seed, options=options)
            self._queue = deepcopy(self._queue)
            return result
        obs, info = self.env.reset(seed=seed, options=options)
        if self.padding_type == "reset":
            self.padding_value = obs
        return self._restart(obs), info

    def _step_by_field(self, action: Any) -> Any:
        if self._native:
            return super()._step_by_field(action)
        result = _Original.step(self, action)
        self._queue[-1] = deepcopy(self._queue[-1])
        return result

    def _frames_of(self, obs: Any) -> list[Array]:
        return [
            frame.astype(space.dtype, casting="same_kind", copy=False)
            for frame, space in zip(self._fields.arrays(obs), self._fields.spaces, strict=True)
        ]
