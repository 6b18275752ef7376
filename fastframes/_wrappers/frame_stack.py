"""The last few observations of one environment."""

from typing import Any

from fastframes._frames import FrameDeque
from fastframes._wrappers.fields import Array, Fields, stack_size, stacked_space
from fastframes._wrappers.library import LibraryWrapper, library_of, reset_has_info


class FrameStack(LibraryWrapper):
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
        self._lazy = lazy
        self._fields = Fields(env.observation_space, library)
        self._fields.require_arrays("FrameStack")
        self._padding = self._fields.padding(padding)
        self._deques = [FrameDeque(self.framestack, compress) for _ in self._fields.spaces]
        self._window: Any = None  # Until the first reset.
        self.observation_space = stacked_space(env.observation_space, self.framestack, library)

    def reset(self, **kwargs: Any) -> Any:
        result = self.env.reset(**kwargs)
        if reset_has_info(self.env, result, kwargs):
            return self._restart(result[0]), result[1]
        return self._restart(result)

    def step(self, action: Any) -> Any:
        window = self._window
        if window is None:
            raise self._reset_needed()
        result = self.env.step(action)
        obs = window._push(result[0]) if self._lazy else window._push_array(result[0])
        if len(result) == 5:  # Spelled out, which is twice as fast as slicing.
            return obs, result[1], result[2], result[3], result[4]
        return (obs, *result[1:])

    def _restart(self, obs: Any) -> Any:
        self._window = None  # A refused frame must not leave the last episode's frames in use.
        frames = self._fields.arrays(obs)
        for deque, frame, pad in zip(self._deques, frames, self._padding or frames, strict=True):
            deque.reset(pad.astype(frame.dtype, copy=False))
            if self._padding:
                deque.append(frame)
        nested = self._fields.nested
        self._window = _NestedWindow(self._fields, self._deques) if nested else self._deques[0]
        return self._fields.join(d.stack() if self._lazy else d._array() for d in self._deques)


class _NestedWindow:
    """One deque per field, behind the two methods that `FrameStack.step` calls on a deque."""

    def __init__(self, fields: Fields, deques: list[FrameDeque]) -> None:
        self._fields = fields
        self._deques = deques
        self._dtypes = [deque.stack().dtype for deque in deques]

    def _push(self, obs: Any) -> Any:
        return self._fields.join(deque._push(frame) for deque, frame in self._checked(obs))

    def _push_array(self, obs: Any) -> Any:
        return self._fields.join(deque._push_array(frame) for deque, frame in self._checked(obs))

    def _checked(self, obs: Any) -> "zip[tuple[FrameDeque, Array]]":
        """Check every field before any deque moves, so that they stay in step."""
        frames = self._fields.arrays(obs)
        for label, frame, dtype in zip(self._fields.labels, frames, self._dtypes, strict=True):
            if frame.dtype != dtype:
                raise TypeError(
                    f"the observation{label} has dtype {frame.dtype}, but had {dtype} at reset"
                )
        return zip(self._deques, frames, strict=True)
