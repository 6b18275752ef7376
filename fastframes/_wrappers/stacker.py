"""What every wrapper that stacks one environment's frames does at `reset` and `step`."""

from typing import Any

from fastframes._frames import FrameDeque
from fastframes._wrappers.fields import Array, Fields
from fastframes._wrappers.library import LibraryWrapper, reset_has_info


class Stacker(LibraryWrapper):
    """One deque per field. Subclasses say, in `_frames_of`, which observations they accept."""

    # Whether a step that ends an episode goes to `_end`. The drop-ins' originals just slide on.
    _watches_ends = False

    def _stack_in(
        self,
        deques: list[FrameDeque],
        fields: Fields,
        padding: list[Array] | None = None,
        lazy: bool = True,
    ) -> None:
        self._deques = deques
        self._fields = fields
        self._padding = padding
        self._lazy = lazy
        self._dtypes: list[Any] | None = None  # Until the first reset.
        # The one deque of a plain observation, while it takes frames just as they come.
        self._direct: FrameDeque | None = None

    def _frames_of(self, obs: Any) -> list[Array]:
        """Return each field's frame, in its `_dtypes` entry unless an episode is starting."""
        raise NotImplementedError

    def _end(self, result: tuple[Any, ...]) -> Any:
        """Return our result for a step that ended an episode, if `_watches_ends`."""
        raise NotImplementedError

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        """Reset the environment, and start a new stack from its first frame."""
        result = self.env.reset(*args, **kwargs)
        if reset_has_info(self.env, result, kwargs):
            return self._restart(result[0]), result[1]
        return self._restart(result)

    def step(self, action: Any) -> Any:
        """Step the environment, and return its results with a stack in place of the frame."""
        deque = self._direct
        if deque is None:
            return self._step_by_field(action)
        result = self.env.step(action)
        if self._watches_ends and (result[2] or result[-2]):
            return self._end(result)
        try:
            obs = deque._push(result[0]) if self._lazy else deque._push_array(result[0])
        except ValueError:
            self._direct = None
        else:
            if len(result) == 5:  # Spelled out, which is twice as fast as slicing.
                return obs, result[1], result[2], result[3], result[4]
            return obs, result[1], result[2], result[3]
        return self._push_fields(result)

    def _step_by_field(self, action: Any) -> Any:
        if self._dtypes is None:
            raise self._reset_needed()
        return self._push_fields(self.env.step(action))

    def _push_fields(self, result: tuple[Any, ...]) -> Any:
        # Every field is checked before any deque moves, so that they stay in step.
        for deque, frame in zip(self._deques, self._frames_of(result[0]), strict=True):
            deque.append(frame)
        return (self._observe(), *result[1:])

    def _restart(self, obs: Any) -> Any:
        # A refused frame must not leave the last episode's frames in use.
        self._dtypes = self._direct = None
        frames = self._frames_of(obs)
        for deque, frame, pad in zip(self._deques, frames, self._padding or frames, strict=True):
            deque.reset(pad.astype(frame.dtype, copy=False))
            if self._padding:
                deque.append(frame)
        self._dtypes = [frame.dtype for frame in frames]
        if not self._fields.nested:
            self._direct = self._deques[0]
        return self._observe()

    def _observe(self) -> Any:
        return self._fields.join([d.stack() if self._lazy else d._array() for d in self._deques])
