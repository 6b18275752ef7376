"""`FrameStack` and `LazyFrames` of gym 0.21 to 0.26 and Gymnasium 0.29."""

import collections
import importlib
from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from fastframes import _frames
from fastframes._wrappers.fields import Array, stack_size, stacked_space
from fastframes._wrappers.library import library_of, version_of
from fastframes.compat._box_stacker import BoxStacker
from fastframes.compat._window import Window, read_only

__all__ = ["FrameStack", "LazyFrames"]


class LazyFrames(_frames.LazyFrames):
    """A `fastframes.LazyFrames` with gym's argument and attribute names.

    Args:
        frames: From 1 to 1,024 arrays of one shape and dtype.
        lz4_compress: Whether to keep each frame compressed.

    Raises:
        TypeError: A frame is not numeric or bool.
        ValueError: There are no frames or too many, or their shapes or dtypes differ.

    Example:
        >>> from fastframes.compat.gym import LazyFrames
        >>> LazyFrames([[1, 2], [3, 4], [5, 6]]).frame_shape
        (2,)
    """

    __slots__ = ()

    def __init__(self, frames: Iterable[ArrayLike], lz4_compress: bool = False) -> None:
        super().__init__(frames, lz4_compress)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """The shape of one frame."""
        return self._frame_shape

    @property
    def lz4_compress(self) -> bool:
        """Whether the frames are kept compressed."""
        return self._compress


class _Deque(_frames.FrameDeque):
    __slots__ = ()
    _stack_type = LazyFrames


class FrameStack(BoxStacker):
    """gym's `FrameStack`: observations are `LazyFrames` of shape `(num_stack, *shape)`.

    An instance is an `ObservationWrapper` of the library that `env` comes from.

    `frames` is a read-only copy of the window. `step` refuses a frame of another shape. If frames
    change to a wider dtype, stacks keep that dtype until the next reset.

    Args:
        env: A gym or Gymnasium environment.
        num_stack: The frames in an observation, from 1 to 1,024.
        lz4_compress: Whether old frames that an agent still holds are compressed.
        new_step_api: For gym 0.25 only: whether `step` gives five values, and not four.

    Raises:
        TypeError: `env` is not a single gym or Gymnasium environment with a Box of observations.
        ValueError: `num_stack` is out of range, or a stack is over 256 MiB.

    Example:
        >>> import gymnasium
        >>> from fastframes.compat.gym import FrameStack
        >>> obs, info = FrameStack(gymnasium.make("CartPole-v1"), 3).reset()
        >>> obs.shape
        (3, 4)
    """

    def __init__(
        self, env: Any, num_stack: int, lz4_compress: bool = False, new_step_api: bool | None = None
    ) -> None:
        library = library_of(env)
        converts = version_of(library) == (0, 25)
        if new_step_api is not None and not converts:
            raise TypeError(
                f"new_step_api belongs to gym 0.25, but env comes from {library.__name__} "
                f"{library.__version__}"
            )
        self._wrap(
            env, {"num_stack": num_stack, "lz4_compress": lz4_compress}, "ObservationWrapper"
        )
        self.num_stack = stack_size(num_stack, "num_stack")
        self.lz4_compress = lz4_compress
        self._stack_boxes(_Deque(self.num_stack, lz4_compress))
        self.observation_space = stacked_space(env.observation_space, self.num_stack, library)
        self._convert = None
        if converts:
            self.new_step_api = bool(new_step_api)
            module = importlib.import_module("gym.utils.step_api_compatibility")
            self._convert = module.step_api_compatibility

    @property
    def frames(self) -> collections.deque[Array]:
        """A read-only copy of the window."""
        return Window(read_only(self._held()), self.num_stack)

    def observation(self, observation: Any = None) -> LazyFrames:
        """Return the current stack."""
        stack: LazyFrames = self._observe()
        return stack

    def step(self, action: Any) -> Any:
        if self._convert is None:
            return BoxStacker.step(self, action)
        return self._convert(self._convert(BoxStacker.step(self, action), True), self.new_step_api)

    def _step_by_field(self, action: Any) -> Any:
        # As in the original, the environment has the first word on a step before any reset.
        result = self.env.step(action)
        if self._dtypes is None:
            raise AssertionError("FrameStack.step was called before reset")
        return self._push_fields(result)
