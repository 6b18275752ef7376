"""A wrapper that feeds every transition to a replay buffer or a writer."""

import secrets
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastframes._wrappers.arrays import Array, as_array, as_flags, changed_rows, copy_of
from fastframes._wrappers.autoreset import ALL, Autoreset, Rows, has_options
from fastframes._wrappers.dm import DmRecorder, is_dm_env
from fastframes._wrappers.fields import Fields
from fastframes._wrappers.finals import final_key
from fastframes._wrappers.library import (
    LibraryWrapper,
    is_vector,
    layers_of,
    library_of,
    reset_has_info,
    split_actions,
)
from fastframes._wrappers.single_autoreset import autoreset_mode, warn_of_step_after_end
from fastframes._wrappers.vector_kinds import single_space


class RecordTransitions(LibraryWrapper):
    """Adds each transition of an environment, or of a vector of them, to `buffer`.

    Arguments and results pass through unchanged. Every environment gets a stream of its own. The
    stored `next_obs` is the true one under any autoreset mode, and a step that only resets is left
    out.

    Args:
        env: A gym, Gymnasium or dm_env environment, or a vector that `VectorFrameStack` takes.
        buffer: A `ReplayBuffer`, a `PrioritizedReplayBuffer` or a `TransitionWriter`. It is also an
            attribute.

    Raises:
        TypeError: `env` or `buffer` is of another kind.
        ValueError: A vector's autoreset mode is unknown.

    Example:
        >>> import gymnasium
        >>> from fastframes import RecordTransitions, ReplayBuffer
        >>> env = RecordTransitions(gymnasium.make("CartPole-v1"), ReplayBuffer(1000))
        >>> obs, info = env.reset(seed=0)
        >>> result = env.step(0)
        >>> len(env.buffer)
        1
    """

    def __init__(self, env: Any, buffer: Any) -> None:
        library = None if is_dm_env(env) else library_of(env)
        if not hasattr(buffer, "add_batch"):
            raise TypeError(
                "buffer must be a fastframes replay buffer or TransitionWriter, not "
                f"{type(buffer).__module__}.{type(buffer).__name__}"
            )
        self.buffer = buffer
        if library is None:
            self._wrap_dm(env, DmRecorder(env, buffer, _new_stream))
            return
        vector = is_vector(env)
        self._autoreset = Autoreset(env, "RecordTransitions") if vector else None
        self._fields = Fields(env.observation_space, library)
        self._fields.require_arrays("RecordTransitions")
        count = env.unwrapped.num_envs if vector else 1
        self._streams = np.array([_new_stream() for _ in range(count)], np.int64)
        self._obs: Any = None  # Our copy of every environment's last observation.
        self._ended = False  # A single environment ended and has not restarted.
        self._keeps_reward_axis: bool | None = None  # Until a reward has an axis of 1.
        if vector:
            self._action_space_of_row = single_space(env, "action_space")
            self._wrap_vector(env)
        else:
            self._warns = autoreset_mode(env) is None
            self._wrap(env, None)

    @property
    def spec(self) -> Any:
        """The inner environment's: recording changes nothing, and a spec cannot hold a buffer."""
        return self.env.spec

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        """Reset the environment. An episode that was under way stays stored, with no end flag."""
        if self._dm:
            return self._dm.reset(*args, **kwargs)
        if self._autoreset:
            return self._reset_vector(self._autoreset, args, kwargs)
        result = self.env.reset(*args, **kwargs)
        last = self._obs
        self._obs = copy_of(result[0] if reset_has_info(self.env, result, kwargs) else result)
        if last is not None and not self._ended and self._fields.same_bytes(last, self._obs):
            self._streams[0] = _new_stream()  # Or the abandoned episode would seem to go on.
        self._ended = False
        return result

    def step(self, *args: Any, **kwargs: Any) -> Any:
        """Step the environment, and store what happened. An error of the buffer comes out here."""
        if self._dm:
            return self._dm.step(*args, **kwargs)
        obs = self._obs
        if obs is None:
            raise self._reset_needed()
        action, args = split_actions(args, kwargs)
        if self._autoreset:
            if isinstance(action, Iterator):
                action = list(action)
            taken = _batch_of(action, self._action_space_of_row)
            result = self.env.step(action, *args, **kwargs)
            self._add_batch(self._autoreset, taken, result)
        else:
            taken = copy_of(action)  # Some environments clip it in place.
            result = self.env.step(action, *args, **kwargs)
            self._obs = copy_of(result[0])
            self._add(obs, taken, result)
        return result

    def _add(self, obs: Any, action: Any, result: tuple[Any, ...]) -> None:
        reward, info, next_obs = result[1], result[-1], self._obs
        if len(result) == 5:
            terminated, truncated = bool(result[2]), bool(result[3])
        else:
            truncated = bool(result[2] and info.get("TimeLimit.truncated", False))
            terminated = bool(result[2]) and not truncated
        # After an end, an autoreset wrapper answers a step with a reset.
        is_reset, self._ended = self._ended, terminated or truncated
        if self._ended and (key := final_key(info)):
            next_obs, self._ended = copy_of(info[key]), False
        if not is_reset:
            if not isinstance(reward, int | float):
                reward = self._rewards(reward, 0)
            stream = self._streams.item()
            self.buffer.add(obs, action, reward, next_obs, terminated, truncated, stream=stream)
        elif self._warns:
            self._warns = False
            warn_of_step_after_end("RecordTransitions", "the step is not stored", 3)

    def _reset_vector(
        self, autoreset: Autoreset, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        mask, options = autoreset.mask_in(args, kwargs), has_options(args, kwargs)
        obs, info = result = self.env.reset(*args, **kwargs)
        rows = autoreset.rows_of(info)
        ids = np.arange(len(self._streams))[rows]
        if self._obs is None and len(ids) < len(self._streams):
            raise ValueError("reset_mask or env_id leaves out environments that were never reset")
        last, shown = self._exchange(rows, obs)
        if last is None:
            autoreset.after_reset(rows, mask, info, None, options)
            return result
        old, new = self._fields.split(last), self._fields.split(shown)
        restarted = autoreset.after_reset(rows, mask, info, lambda: changed_rows(old, new), options)
        changed = changed_rows([a[restarted] for a in old], [a[restarted] for a in new])
        # An abandoned episode would seem to go on in one that begins with the same bytes.
        for env in ids[restarted][~changed].tolist():
            self._streams[env] = _new_stream()
        return result

    def _add_batch(self, autoreset: Autoreset, action: Any, result: tuple[Any, ...]) -> None:
        shown, reward, terminated, truncated, info = result
        rows = autoreset.rows_of(info)
        obs, next_obs = self._exchange(rows, shown)
        step = autoreset.after_step(rows, result)
        if autoreset.same_step and step.restarted.any():
            next_obs = self._with_finals(autoreset, next_obs, step.restarted, info)
        self.buffer.add_batch(
            obs,
            action,
            self._rewards(reward, 1),
            next_obs,
            as_flags(terminated),
            as_flags(truncated),
            streams=self._streams[rows],
            mask=~step.idle if step.idle.any() else None,
        )

    def _exchange(self, rows: Rows, obs: Any) -> tuple[Any, Any]:
        """Keep a copy of what `rows` show now. Return what they showed before, and that copy."""
        fields, last, shown = self._fields, self._obs, copy_of(obs)
        if rows is ALL:
            self._obs = shown
            return last, shown
        if last is None:
            self._obs = fields.join(np.empty_like(batch) for batch in fields.split(shown))
        else:
            last = fields.join(batch[rows] for batch in fields.split(last))
        for kept, batch in zip(fields.split(self._obs), fields.split(shown), strict=True):
            kept[rows] = batch
        return last, shown

    def _with_finals(self, autoreset: Autoreset, obs: Any, restarted: Array, info: Any) -> Any:
        batches = [np.array(batch) for batch in self._fields.split(obs)]
        for row in restarted.nonzero()[0].tolist():
            finals = self._fields.split(autoreset.final_observation(info, row))
            for batch, final in zip(batches, map(as_array, finals), strict=True):
                if final.shape != batch.shape[1:]:
                    raise ValueError(
                        f"info[{autoreset.final_key!r}] has shape {final.shape}, but "
                        f"observations have {batch.shape[1:]}: a wrapper inside RecordTransitions "
                        "changes observations and leaves the final ones as they were"
                    )
                batch[row] = final
        return self._fields.join(batches)

    def _rewards(self, reward: Any, batch_axes: int) -> Array:
        """Drop the axis of a reward of shape `(1,)`, which would broadcast in a learner's sums."""
        rewards = as_array(reward)
        if rewards.size == 0 or rewards.ndim == batch_axes or max(rewards.shape[batch_axes:]) > 1:
            return rewards
        if self._keeps_reward_axis is None:
            self._keeps_reward_axis = _wants_reward_arrays(self.env, self.buffer)
        return rewards if self._keeps_reward_axis else rewards.reshape(rewards.shape[:batch_axes])


def _wants_reward_arrays(env: Any, buffer: Any) -> bool:
    """Say whether the buffer holds such rewards already or, if empty, the environment has them."""
    if hasattr(buffer, "get") and len(buffer):
        return bool(buffer.get([buffer.ids[-1]]).reward.ndim > 1)
    return any(getattr(vars(layer).get("reward_space"), "shape", ()) for layer in layers_of(env))


def _batch_of(actions: Any, space: Any) -> Any:
    """Copy a vector's actions. Only `space` tells a tuple of rows from a tuple of fields."""
    parts = getattr(space, "spaces", None)
    if isinstance(actions, Mapping):
        spaces = parts if isinstance(parts, Mapping) else {}
        return {key: _batch_of(part, spaces.get(key)) for key, part in actions.items()}
    if isinstance(parts, tuple) and isinstance(actions, tuple | list):
        return tuple(_batch_of(part, each) for part, each in zip(actions, parts, strict=False))
    dtype = getattr(space, "dtype", None)
    if dtype is None:
        return copy_of(actions)
    batch = as_array(actions)
    # Whole numbers at the first step must not fix a type that refuses the fractions to come.
    return batch.astype(dtype if dtype.kind == "f" and batch.dtype.kind in "biu" else batch.dtype)


def _new_stream() -> int:
    # Random, so that no counter has to be shared with other recorders, processes or saved buffers,
    # and far above the numbers that people choose.
    return 1 << 62 | secrets.randbits(62)
