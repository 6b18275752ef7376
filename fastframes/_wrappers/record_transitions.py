"""A wrapper that feeds every transition to a replay buffer or a writer."""

import secrets
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastframes._support.process import process_identity
from fastframes._wrappers.abandoned import Abandoned
from fastframes._wrappers.arrays import Array, as_array, as_flags, as_rewards, changed_rows, copy_of
from fastframes._wrappers.autoreset import ALL, Autoreset, Rows
from fastframes._wrappers.dm import DmRecorder, is_dm_env
from fastframes._wrappers.fields import Fields
from fastframes._wrappers.library import (
    LibraryWrapper,
    is_vector,
    layers_of,
    library_of,
    reset_has_info,
    split_actions,
)
from fastframes._wrappers.single_autoreset import SingleAutoreset
from fastframes._wrappers.vector_kinds import require_vector, single_space


class RecordTransitions(LibraryWrapper):
    """Adds each transition of an environment, or of a vector of them, to `buffer`.

    Arguments and results pass through unchanged. Every environment gets a stream of its own. The
    stored `next_obs` is the true one under any autoreset mode, and a step that only resets is left
    out.

    A stream's name is a random number of at least `2**62`. A reward of shape `(1,)` is stored as a
    scalar. A vector's actions are stored as arrays in the structure of the action space, and
    integers for a float space take its dtype. Resets are followed as in `VectorFrameStack`. If
    `buffer` refuses a step, the error comes out of `step` after the environment has moved on. A
    deep copy of the wrapper records into a copy of the buffer.

    Args:
        env: A gym, Gymnasium or dm_env environment, or a vector that `VectorFrameStack` takes.
        buffer: A `ReplayBuffer`, a `PrioritizedReplayBuffer`, a `DatasetWriter` or a
            `TransitionWriter`. It is also an attribute.

    Raises:
        TypeError: `env` or `buffer` is of another kind.
        ValueError: From `step` or `reset`, if it is not clear where an episode ends or begins, or
            if `buffer` is a worker process's copy of its parent's.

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
                "buffer must be a fastframes replay buffer, DatasetWriter or TransitionWriter, not "
                f"{type(buffer).__module__}.{type(buffer).__name__}"
            )
        self.buffer = buffer
        if library is None:
            self._wrap_dm(env, DmRecorder(env, buffer, _new_stream))
            return
        self._fields = Fields(env.observation_space, library)
        self._fields.require_arrays("RecordTransitions")
        self._obs: Any = None  # Our copy of every environment's last observation.
        self._autoreset: Autoreset | None = None
        self._abandoned = Abandoned()
        if is_vector(env):
            require_vector(env, "RecordTransitions")
            self._autoreset = Autoreset(env, self._fields, "RecordTransitions")
            self._action_space_of_row = single_space(env, "action_space")
            self._wrap_vector(env)
        else:
            self._single = SingleAutoreset(env, self._fields, "RecordTransitions")
            self._wrap(env, None)
        count = layers_of(env)[-1].num_envs if self._autoreset else 1
        self._streams = np.array([_new_stream() for _ in range(count)], np.int64)

    @property
    def spec(self) -> Any:
        """The inner environment's: recording changes nothing, and a spec cannot hold a buffer."""
        return self.env.spec

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        """Reset the environment. An episode that was under way stays stored, with no end flag."""
        self._require_own_buffer()
        if self._dm:
            return self._dm.reset(*args, **kwargs)
        if self._autoreset:
            return self._reset_vector(self._autoreset, args, kwargs)
        result = self.env.reset(*args, **kwargs)
        last = self._obs
        self._abandoned.streams.append(self._streams.item())
        self._obs = copy_of(result[0] if reset_has_info(self.env, result, kwargs) else result)
        if last is None or (not self._single.is_over and self._fields.same_bytes(last, self._obs)):
            self._streams[0] = _new_stream()  # Or an abandoned episode would seem to go on.
        self._single.is_over = False
        return result

    def step(self, *args: Any, **kwargs: Any) -> Any:
        """Step the environment, and store what happened. An error of the buffer comes out here."""
        self._require_own_buffer()
        if self._dm:
            return self._dm.step(*args, **kwargs)
        obs = self._obs
        if obs is None or (self._autoreset and not self._autoreset.is_following):
            raise self._reset_needed()
        self._abandoned.publish(self.buffer, self._streams)
        action, args = split_actions(args, kwargs)
        if self._autoreset:
            if isinstance(action, Iterator):
                action = list(action)
            taken = _batch_of(action, self._action_space_of_row, len(self._streams))
            result = self.env.step(action, *args, **kwargs)
            self._add_batch(self._autoreset, taken, result)
        else:
            only_resets = self._single.is_over and self._single.next_step_resets()
            taken = copy_of(action)  # Some environments clip it in place.
            result = self.env.step(action, *args, **kwargs)
            self._obs, self._single.is_over = copy_of(result[0]), False
            if not only_resets:
                self._add(obs, taken, result)
        return result

    def _require_own_buffer(self) -> None:
        """Not in the constructor, whose errors a vector's workers do not pass on."""
        here = process_identity()
        if getattr(self.buffer, "_seeded_in", here) != here:
            raise ValueError(
                "RecordTransitions is in a worker process, and would fill only the worker's copy "
                "of a buffer that its parent made. Wrap the whole vector, or give each worker a "
                "TransitionWriter. A worker that samples for itself must make or load its buffer"
            )

    def _add(self, obs: Any, action: Any, result: tuple[Any, ...]) -> None:
        reward, info, next_obs = as_rewards(result[1]), result[-1], self._obs
        if len(result) == 5:
            terminated, truncated = bool(result[2]), bool(result[3])
        else:
            truncated = bool(result[2] and info.get("TimeLimit.truncated", False))
            terminated = bool(result[2]) and not truncated
        if terminated or truncated:
            shown, self._obs = self._obs, None  # A refusal needs a reset.
            key = self._single.after_end(result[0], info, lambda: self._fields.split(obs))
            self._obs, next_obs = shown, copy_of(info[key]) if key else shown
        stream = self._streams.item()
        self.buffer.add(obs, action, reward, next_obs, terminated, truncated, stream=stream)

    def _reset_vector(
        self, autoreset: Autoreset, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        request, was_following = autoreset.request_in(args, kwargs), autoreset.is_following
        obs, info = result = self.env.reset(*args, **kwargs)
        rows, shown = autoreset.rows_of(info), copy_of(obs)
        old = [batch[rows] for batch in self._fields.split(self._obs)] if was_following else []
        new = self._fields.split(shown)
        restarted = autoreset.after_reset(rows, request, info, old, new)
        renewed = np.arange(len(self._streams))[rows][restarted]
        self._abandoned.streams += self._streams[renewed].tolist()
        if was_following:
            # An abandoned episode would seem to go on in one that begins with the same bytes.
            changed = changed_rows([a[restarted] for a in old], [a[restarted] for a in new])
            renewed = renewed[~changed]
        self._streams[renewed] = [_new_stream() for _ in renewed]
        self._exchange(rows, shown)
        return result

    def _add_batch(self, autoreset: Autoreset, action: Any, result: tuple[Any, ...]) -> None:
        shown, reward, terminated, truncated, info = result
        rows, next_obs = autoreset.rows_of(info), copy_of(shown)
        obs = self._exchange(rows, next_obs)
        step = autoreset.after_step(rows, result, *map(self._fields.split, (obs, next_obs)))
        if step.finals:
            next_obs = self._with_finals(next_obs, step.finals)
        self.buffer.add_batch(
            obs,
            action,
            as_rewards(reward, 1),
            next_obs,
            as_flags(terminated),
            as_flags(truncated),
            streams=self._streams[rows],
            mask=~step.idle if step.idle.any() else None,
        )

    def _exchange(self, rows: Rows, shown: Any) -> Any:
        """Keep `shown`, our copy of what `rows` show now, and return what they showed before."""
        fields, last = self._fields, self._obs
        if rows is ALL:
            self._obs = shown
            return last
        if last is None:
            self._obs = fields.join(np.empty_like(batch) for batch in fields.split(shown))
        else:
            last = fields.join(batch[rows] for batch in fields.split(last))
        for kept, batch in zip(fields.split(self._obs), fields.split(shown), strict=True):
            kept[rows] = batch
        return last

    def _with_finals(self, obs: Any, finals: dict[int, list[Array]]) -> Any:
        batches = [np.array(batch) for batch in self._fields.split(obs)]
        for row, frames in finals.items():
            for batch, frame in zip(batches, frames, strict=True):
                batch[row] = frame
        return self._fields.join(batches)


def _batch_of(actions: Any, space: Any, envs: int) -> Any:
    """Copy a vector's actions. Only `space` tells a tuple of rows from a tuple of fields."""
    parts = getattr(space, "spaces", None)
    if isinstance(actions, Mapping):
        spaces = parts if isinstance(parts, Mapping) else {}
        return {key: _batch_of(part, spaces.get(key), envs) for key, part in actions.items()}
    if isinstance(parts, tuple) and isinstance(actions, tuple | list):
        return tuple(
            _batch_of(part, each, envs) for part, each in zip(actions, parts, strict=False)
        )
    dtype = getattr(space, "dtype", None)
    if dtype is None:
        return copy_of(actions)
    batch = as_array(actions)
    if envs == 1 and batch.shape == space.shape:  # ManiSkill's vector of one has no axis for it.
        batch = batch[None]
    # Whole numbers at the first step must not fix a type that refuses the fractions to come.
    return batch.astype(dtype if dtype.kind == "f" and batch.dtype.kind in "biu" else batch.dtype)


def _new_stream() -> int:
    # Random, so that no counter has to be shared with other recorders, processes or saved buffers,
    # and far above the numbers that people choose.
    return 1 << 62 | secrets.randbits(62)
