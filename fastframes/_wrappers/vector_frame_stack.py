"""The last few observations of each environment of a vector."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastframes._wrappers.arrays import Array, changed_rows, like
from fastframes._wrappers.autoreset import ALL, Autoreset, Rows, Step, has_options
from fastframes._wrappers.batch_window import BatchWindow
from fastframes._wrappers.fields import Fields, stack_size, stacked_space
from fastframes._wrappers.library import LibraryWrapper, library_of, split_actions
from fastframes._wrappers.vector_kinds import single_space

_NEVER_RESET = "reset_mask or env_id leaves out environments that were never reset"


class VectorFrameStack(LibraryWrapper):
    """Makes each environment of a vector show its last `framestack` frames, the oldest first.

    Observations are new arrays of shape `(num_envs, framestack, *frame_shape)`, or tensors if those
    of `envs` are. A stack starts afresh when its environment does, under any autoreset mode, and
    final observations in `info` are stacks too.

    Args:
        envs: A vector environment of Gymnasium, gym 0.26, ale-py, EnvPool or SuperSuit.
        framestack: The frames in an observation, from 1 to 1,024.
        padding: What comes before an episode's first frame: "reset" for that frame, "zero" for the
            space's value nearest to zero, or one environment's frame.

    Raises:
        TypeError: `envs` is a single environment, or its space has no fixed shape or numeric dtype.
        ValueError: Its autoreset mode is unknown, or `framestack` or `padding` does not fit.

    Example:
        >>> import gymnasium
        >>> from fastframes import VectorFrameStack
        >>> envs = VectorFrameStack(gymnasium.make_vec("CartPole-v1", 8, "sync"), 3)
        >>> obs, info = envs.reset(seed=0)
        >>> obs.shape
        (8, 3, 4)
    """

    def __init__(self, envs: Any, framestack: int = 4, *, padding: Any = "reset") -> None:
        library = library_of(envs)
        self._autoreset = Autoreset(envs, "VectorFrameStack")
        self._ids = np.arange(envs.unwrapped.num_envs)
        self.framestack = stack_size(framestack, "framestack")
        frame_space = single_space(envs, "observation_space")
        self._fields = Fields(frame_space, library)
        self._fields.require_arrays("VectorFrameStack")
        self._padding = self._fields.padding(padding)
        self._windows: list[BatchWindow] | None = None  # Until the first reset.
        self._wrap_vector(envs)
        single = stacked_space(frame_space, self.framestack, library)
        self.single_observation_space = single
        self.single_action_space = single_space(envs, "action_space")
        self.observation_space = stacked_space(single, len(self._ids), library)

    def reset(self, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        """Reset the environments, or those of a mask, and start their stacks afresh."""
        autoreset, windows = self._autoreset, self._windows
        mask, options = autoreset.mask_in(args, kwargs), has_options(args, kwargs)
        if windows is None and mask is not None and not mask.all():
            raise ValueError(_NEVER_RESET)
        obs, info = self.env.reset(*args, **kwargs)
        rows = autoreset.rows_of(info)
        ids = self._ids[rows]
        frames = self._fields.arrays(obs, leading=ids.shape)
        changed = None
        if windows is not None:
            changed = functools.partial(changed_rows, [w.newest for w in windows], frames)
        elif len(ids) < len(self._ids):
            raise ValueError(_NEVER_RESET)
        else:
            windows = self._windows = [
                BatchWindow(len(ids), self.framestack, batch.shape[1:], batch.dtype)
                for batch in frames
            ]
        restarted = autoreset.after_reset(rows, mask, info, changed, options)
        self._fields.require_dtypes(frames, [window.dtype for window in windows])
        for window, batch in zip(windows, frames, strict=True):
            window.newest[ids[restarted]] = batch[restarted]
        return self._observe(windows, rows, restarted, obs), info

    def step(self, *args: Any, **kwargs: Any) -> tuple[Any, Any, Any, Any, Any]:
        """Step the environments, and return their results with stacks in place of the frames."""
        windows = self._windows
        if windows is None:
            raise self._reset_needed()
        actions, args = split_actions(args, kwargs)
        obs, reward, terminated, truncated, info = result = self.env.step(actions, *args, **kwargs)
        rows = self._autoreset.rows_of(info)
        step = self._autoreset.after_step(rows, result)
        frames = self._fields.arrays(obs, leading=self._ids[rows].shape)
        self._fields.require_dtypes(frames, [window.dtype for window in windows])
        for window, batch in zip(windows, frames, strict=True):
            if rows is ALL:
                window.push(batch)
            else:
                window.push_some(self._ids[rows], batch)
        if self._autoreset.same_step and (step.ended | step.restarted).any():
            info = self._stack_finals(windows, rows, step, obs, info)
        stacks = self._observe(windows, rows, step.restarted, obs)
        return stacks, reward, terminated, truncated, info

    def _observe(self, windows: list[BatchWindow], rows: Rows, restarted: Array, obs: Any) -> Any:
        for env in self._ids[rows][restarted].tolist():
            for i, window in enumerate(windows):
                window.pad(env, self._padding[i] if self._padding else window.newest[env])
        return self._join_like(obs, [window.stacks(rows) for window in windows])

    def _join_like(self, obs: Any, stacks: list[Array]) -> Any:
        return self._fields.join(map(like, self._fields.split(obs), stacks))

    def _stack_finals(
        self, windows: list[BatchWindow], rows: Rows, step: Step, obs: Any, info: Any
    ) -> Any:
        """Return `info` with whole final stacks. The windows must not be padded yet."""
        autoreset, ids = self._autoreset, self._ids[rows]
        # An Atari game that lost a life goes on, but Gymnasium's form has an entry for every end.
        ended = step.restarted | step.ended if isinstance(info, Mapping) else step.restarted
        finals = np.full(len(ids), None, object)
        for row in ended.nonzero()[0].tolist():
            stacks = [window.stack(ids[row]) for window in windows]
            if step.restarted[row]:
                final = autoreset.final_observation(info, row)
                frames = self._fields.arrays(final, autoreset.final_key)
                for stack, frame in zip(stacks, frames, strict=True):
                    stack[-1] = frame
            finals[row] = self._join_like(obs, stacks)
        key = autoreset.final_key
        if isinstance(info, Mapping):
            return {**info, key: finals, f"_{key}": like(self._fields.split(obs)[0], ended)}
        return [
            {**each, key: final} if end else each
            for each, final, end in zip(info, finals, ended, strict=True)
        ]
