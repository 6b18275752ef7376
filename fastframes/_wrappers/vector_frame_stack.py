"""The last few observations of each environment of a vector."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastframes._wrappers.autoreset import Autoreset
from fastframes._wrappers.batch_window import BatchWindow
from fastframes._wrappers.fields import Array, Fields, stack_size, stacked_space
from fastframes._wrappers.library import LibraryWrapper, library_of


class VectorFrameStack(LibraryWrapper):
    """Observe each environment's last frames, with shape `(num_envs, framestack, *frame_shape)`.

    Every call returns new arrays. A stack starts afresh when its environment does, under any
    autoreset mode, and final observations in `info` are stacks too.

    Args:
        envs: A Gymnasium vector environment.
        framestack: The number of frames in an observation.
        padding: What precedes an episode's first frame: `"reset"` (that frame), `"zero"` (the
            value of the space nearest to zero) or one environment's frame.
    """

    def __init__(self, envs: Any, framestack: int = 4, *, padding: Any = "reset") -> None:
        library = library_of(envs)
        self._autoreset = Autoreset(envs, "VectorFrameStack")
        self._count = envs.unwrapped.num_envs
        self.framestack = stack_size(framestack, "framestack")
        self._fields = Fields(envs.single_observation_space, library)
        self._fields.require_arrays("VectorFrameStack")
        self._padding = self._fields.padding(padding)
        self._windows: list[BatchWindow] | None = None  # Until the first reset.
        self._wrap_vector(envs)
        single = stacked_space(envs.single_observation_space, self.framestack, library)
        self.single_observation_space = single
        self.observation_space = stacked_space(single, self._count, library)

    def reset(self, **kwargs: Any) -> tuple[Any, Any]:
        rows = self._autoreset.reset_rows(kwargs)
        if self._windows is None and not rows.all():
            raise ValueError("reset_mask leaves out environments that were never reset")
        obs, info = self.env.reset(**kwargs)
        self._autoreset.after_reset(rows, info)
        frames = self._fields.arrays(obs, leading=(self._count,))
        if self._windows is None:
            self._windows = [
                BatchWindow(self._count, self.framestack, batch.shape[1:], batch.dtype)
                for batch in frames
            ]
        self._fields.require_dtypes(frames, [window.dtype for window in self._windows])
        for window, batch in zip(self._windows, frames, strict=True):
            window.newest[rows] = batch[rows]
        return self._observe(self._windows, rows), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Any]:
        windows = self._windows
        if windows is None:
            raise self._reset_needed()
        obs, reward, terminated, truncated, info = self.env.step(actions)
        ended = np.logical_or(terminated, truncated)
        restarted = self._autoreset.after_step(ended, info)
        frames = self._fields.arrays(obs, leading=(self._count,))
        self._fields.require_dtypes(frames, [window.dtype for window in windows])
        for window, batch in zip(windows, frames, strict=True):
            window.push(batch)
        if self._autoreset.same_step and ended.any():
            info = self._stack_finals(windows, ended, restarted, info)
        return self._observe(windows, restarted), reward, terminated, truncated, info

    def _observe(self, windows: list[BatchWindow], restarted: Array) -> Any:
        for row in restarted.nonzero()[0].tolist():
            for i, window in enumerate(windows):
                window.pad(row, self._padding[i] if self._padding else window.newest[row])
        return self._fields.join(window.stacks() for window in windows)

    def _stack_finals(
        self, windows: list[BatchWindow], ended: Array, restarted: Array, info: Any
    ) -> Any:
        """Return `info` with whole final stacks. The windows must not be padded yet."""
        key = self._autoreset.final_key
        finals = np.full(self._count, None, object)
        for row in ended.nonzero()[0].tolist():
            stacks = [window.stack(row) for window in windows]
            if restarted[row]:
                final = self._autoreset.final_observation(info, row)
                for stack, frame in zip(stacks, self._fields.arrays(final, key), strict=True):
                    stack[-1] = frame
            finals[row] = self._fields.join(stacks)
        if isinstance(info, Mapping):
            return {**info, key: finals, f"_{key}": ended}
        return [
            {**each, key: final} if end else each
            for each, final, end in zip(info, finals, ended, strict=True)
        ]
