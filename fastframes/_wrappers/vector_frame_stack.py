"""The last few observations of each environment of a vector."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastframes._wrappers.arrays import Array, like
from fastframes._wrappers.autoreset import ALL, Autoreset, Rows, Step
from fastframes._wrappers.batch_window import BatchWindow
from fastframes._wrappers.fields import Fields, stack_size, stacked_space
from fastframes._wrappers.finals import is_one_batch
from fastframes._wrappers.library import LibraryWrapper, layers_of, library_of, split_actions
from fastframes._wrappers.vector_kinds import require_vector, single_space


class VectorFrameStack(LibraryWrapper):
    """Makes each environment of a vector show its last `framestack` frames, the oldest first.

    Observations are new arrays of shape `(num_envs, framestack, *frame_shape)`, or tensors if those
    of `envs` are. A stack starts afresh when its environment does, under any autoreset mode, and
    final observations in `info` are stacks too.

    The first `reset` must include every environment, and so must the one after a refused frame.
    Later, `options["reset_mask"]` picks some for sync and async vectors from Gymnasium 1.1 on,
    ale-py, EnvPool and any that declares "Disabled", and `options["env_idx"]` for ManiSkill. Older
    sync and async vectors, SuperSuit and Gymnasium's native ones always reset all. Any other may
    obey either option, if the rest show the same bytes as before.

    If no mode is declared, a final observation in `info` that is not the one returned shows
    "SameStep". ale-py's `info["final_obs"]` gets Gymnasium's form: None for unfinished rows, with
    the mask in `info["_final_obs"]`. Around SuperSuit, `observation_space` is batched, and
    `single_observation_space` is one agent's.

    Args:
        envs: A vector environment of Gymnasium, gym 0.26, ale-py, EnvPool, SuperSuit or
            ManiSkill, or another that declares its autoreset mode.
        framestack: The frames in an observation, from 1 to 1,024.
        padding: What comes before an episode's first frame: "reset" for that frame, "zero" for the
            space's value nearest to zero, or one environment's frame.

    Raises:
        TypeError: `envs` is a single environment, or its space has no fixed shape or numeric dtype.
        ValueError: `framestack` or `padding` does not fit or, from `step` or `reset`, it is not
            clear where an episode ends or begins.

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
        require_vector(envs, "VectorFrameStack")
        self._ids = np.arange(layers_of(envs)[-1].num_envs)
        self.framestack = stack_size(framestack, "framestack")
        frame_space = single_space(envs, "observation_space")
        self._fields = Fields(frame_space, library)
        self._fields.require_arrays("VectorFrameStack")
        self._padding = self._fields.padding(padding)
        self._autoreset = Autoreset(envs, self._fields, "VectorFrameStack")
        self._windows: list[BatchWindow] = []  # Until the first reset.
        self._wrap_vector(envs)
        single = stacked_space(frame_space, self.framestack, library)
        self.single_observation_space = single
        self.single_action_space = single_space(envs, "action_space")
        self.observation_space = stacked_space(single, len(self._ids), library)

    def reset(self, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        """Reset the environments, or those of a mask, and start their stacks afresh."""
        autoreset, windows = self._autoreset, self._windows
        request = autoreset.request_in(args, kwargs)
        obs, info = self.env.reset(*args, **kwargs)
        rows = autoreset.rows_of(info)
        ids = self._ids[rows]
        frames = self._fields.arrays(obs, leading=ids.shape)
        restarted = autoreset.after_reset(rows, request, info, self._newest(rows), frames)
        if not windows:
            windows = self._windows = [
                BatchWindow(len(ids), self.framestack, batch.shape[1:], batch.dtype)
                for batch in frames
            ]
        self._fields.require_dtypes(frames, [window.dtype for window in windows])
        for window, batch in zip(windows, frames, strict=True):
            window.newest[ids[restarted]] = batch[restarted]
        return self._observe(windows, rows, restarted, obs), info

    def step(self, *args: Any, **kwargs: Any) -> tuple[Any, Any, Any, Any, Any]:
        """Step the environments, and return their results with stacks in place of the frames."""
        windows = self._windows
        if not self._autoreset.is_following:
            raise self._reset_needed()
        actions, args = split_actions(args, kwargs)
        obs, reward, terminated, truncated, info = result = self.env.step(actions, *args, **kwargs)
        rows = self._autoreset.rows_of(info)
        self._autoreset.is_following = False  # If the frames are refused, it misses a step.
        frames = self._fields.arrays(obs, leading=self._ids[rows].shape)
        self._fields.require_dtypes(frames, [window.dtype for window in windows])
        step = self._autoreset.after_step(rows, result, self._newest(rows), frames)
        for window, batch in zip(windows, frames, strict=True):
            if rows is ALL:
                window.push(batch)
            else:
                window.push_some(self._ids[rows], batch)
        if self._autoreset.same_step and (step.ended | step.restarted).any():
            info = self._stack_finals(windows, rows, step, obs, info)
        stacks = self._observe(windows, rows, step.restarted, obs)
        return stacks, reward, terminated, truncated, info

    def _newest(self, rows: Rows) -> list[Array]:
        return [window.newest[rows] for window in self._windows]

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
        ids, key = self._ids[rows], self._autoreset.final_key
        if self._autoreset.family in ("maniskill", "unknown") and is_one_batch(info, key):
            batches = [window.stacks(rows) for window in windows]
            for row, frames in step.finals.items():
                for batch, frame in zip(batches, frames, strict=True):
                    batch[row, -1] = frame
            mask = like(self._fields.split(obs)[0], step.ended)
            return {f"_{key}": mask, **info, key: self._join_like(info[key], batches)}
        # An Atari game that lost a life goes on, but Gymnasium's form has an entry for every end.
        ended = step.restarted | step.ended if isinstance(info, Mapping) else step.restarted
        finals = np.full(len(ids), None, object)
        for row in ended.nonzero()[0].tolist():
            stacks = [window.stack(ids[row]) for window in windows]
            if row in step.finals:
                for stack, frame in zip(stacks, step.finals[row], strict=True):
                    stack[-1] = frame
            finals[row] = self._join_like(obs, stacks)
        if isinstance(info, Mapping):
            return {**info, key: finals, f"_{key}": like(self._fields.split(obs)[0], ended)}
        return [
            {**each, key: final} if end else each
            for each, final, end in zip(info, finals, ended, strict=True)
        ]
