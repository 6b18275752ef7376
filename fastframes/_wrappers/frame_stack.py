"""The last few observations of one environment."""

from typing import Any

from fastframes._frames import FrameDeque
from fastframes._limits import SIZE_LIMIT
from fastframes._wrappers.arrays import Array, is_tensor, like
from fastframes._wrappers.dm import DmStacks, is_dm_env
from fastframes._wrappers.fields import Fields, fits_deque, stack_size, stacked_space
from fastframes._wrappers.library import library_of
from fastframes._wrappers.single_autoreset import SingleAutoreset
from fastframes._wrappers.stacker import Stacker


class FrameStack(Stacker):
    """Makes an environment show its last `framestack` frames, the oldest first.

    Observations have the shape `(framestack, *frame_shape)`, and dicts and tuples get a stack in
    each field. An instance is a `Wrapper` of the library that `env` comes from. Its `step` and
    `reset` take and return what those of `env` do.

    Around a `dm_env.Environment` it is one too, with a stacked `observation_spec()` and the inner
    environment's other attributes. It can be deep-copied in the middle of an episode, if `env` can.
    A frame of the wrong shape or dtype is refused: in `step` the stack stays as it was, and after
    `reset` you must call `reset` again.

    Args:
        env: A gym, Gymnasium or dm_env environment.
        framestack: The frames in an observation, from 1 to 1,024. It is also an attribute.
        compress: Whether old frames that an agent still holds are compressed with LZ4.
        padding: What comes before an episode's first frame: "reset" for that frame, "zero" for the
            space's value nearest to zero, or a frame.
        lazy: Whether observations are `LazyFrames`, which share their frames, or new arrays
            (tensors, if `env` gives tensors).

    Raises:
        TypeError: `env` is a vector, or its space has no fixed shape or numeric dtype.
        ValueError: `framestack` is out of range, a stack is over 256 MiB, or `padding` does not fit
            the space. From `step`: an episode has ended, and `env` does not say how it resets.

    Example:
        >>> import gymnasium
        >>> from fastframes import FrameStack
        >>> env = FrameStack(gymnasium.make("CartPole-v1"), 3)
        >>> obs, info = env.reset(seed=0)
        >>> obs.shape
        (3, 4)
    """

    _watches_ends = True

    def __init__(
        self,
        env: Any,
        framestack: int = 4,
        compress: bool = True,
        *,
        padding: Any = "reset",
        lazy: bool = True,
    ) -> None:
        if is_dm_env(env):
            self.framestack, self._direct = stack_size(framestack, "framestack"), None
            self._wrap_dm(env, DmStacks(env, self.framestack, compress, padding, lazy))
            return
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
        self._autoreset = SingleAutoreset(env, fields, "FrameStack")
        self._stack_in(deques, fields, fields.padding(padding), lazy)
        self.observation_space = stacked_space(env.observation_space, self.framestack, library)

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        """Reset the environment, and start a new stack from its first frame."""
        return self._dm.reset(*args, **kwargs) if self._dm else super().reset(*args, **kwargs)

    def _frames_of(self, obs: Any) -> list[Array]:
        frames = self._fields.arrays(obs)
        if self._dtypes is not None:
            self._fields.require_dtypes(frames, self._dtypes)
        return frames

    def _step_by_field(self, action: Any) -> Any:
        if self._dm:
            return self._dm.step(action)
        if self._dtypes is None:
            raise self._reset_needed()
        only_resets = self._autoreset.is_over and self._autoreset.next_step_resets()
        result = self.env.step(action)
        if only_resets:
            return (self._restart(result[0]), *result[1:])
        if self._autoreset.is_over:
            self._autoreset.is_over = False
            self._go_direct(result[0])
        return self._end(result) if result[2] or result[-2] else self._push_fields(result)

    def _end(self, result: tuple[Any, ...]) -> Any:
        obs, *middle, info = result
        dtypes, self._dtypes, self._direct = self._dtypes, None, None  # A refusal needs a reset.
        key = self._autoreset.after_end(obs, info, self._newest)
        self._dtypes = dtypes
        if key is None:
            return self._push_fields(result)
        final = self._push_fields((info[key],))[0]
        return (self._restart(obs), *middle, {**info, key: final})

    def _newest(self) -> list[Array]:
        return [deque.stack()._frame(self.framestack - 1) for deque in self._deques]

    def _push_fields(self, result: tuple[Any, ...]) -> Any:
        stacks, *rest = super()._push_fields(result)
        return (self._like(result[0], stacks), *rest)

    def _restart(self, obs: Any) -> Any:
        self._autoreset.is_over = False
        stacks = super()._restart(obs)
        self._go_direct(obs)
        return self._like(obs, stacks)

    def _go_direct(self, obs: Any) -> None:
        self._direct = None if self._fields.nested or is_tensor(obs) else self._deques[0]

    def _like(self, obs: Any, stacks: Any) -> Any:
        if self._lazy:
            return stacks
        return self._fields.join(map(like, self._fields.split(obs), self._fields.split(stacks)))
