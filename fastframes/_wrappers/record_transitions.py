"""A wrapper that feeds every transition to a replay buffer or a writer."""

import secrets
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastframes._frames import LazyFrames
from fastframes._wrappers.autoreset import Autoreset
from fastframes._wrappers.fields import Array, Fields
from fastframes._wrappers.library import LibraryWrapper, is_vector, library_of, reset_has_info

# Where the autoreset wrappers of single environments, in different versions, put the last frame.
_FINAL_KEYS = ("final_obs", "final_observation", "terminal_observation")


class RecordTransitions(LibraryWrapper):
    """Add each transition of an environment, or of a vector of them, to `buffer`.

    Results pass through unchanged. Every environment gets a stream of its own, and what an
    autoreset puts between two episodes is never stored.

    Args:
        env: A gym or Gymnasium environment, or a Gymnasium vector environment.
        buffer: A replay buffer, prioritized or not, or a `TransitionWriter`.
    """

    def __init__(self, env: Any, buffer: Any) -> None:
        library, vector = library_of(env), is_vector(env)
        if not hasattr(buffer, "add_batch"):
            raise TypeError(
                "buffer must be a fastframes replay buffer or TransitionWriter, not "
                f"{type(buffer).__module__}.{type(buffer).__name__}"
            )
        self.buffer = buffer
        self._autoreset = Autoreset(env, "RecordTransitions") if vector else None
        self._fields = Fields(env.observation_space, library)
        self._fields.require_arrays("RecordTransitions")
        count = env.unwrapped.num_envs if vector else 1
        self._streams = np.array([_new_stream() for _ in range(count)], np.int64)
        self._obs: Any = None  # Our copy of the last observation.
        self._ended = False  # A single environment ended and has not restarted.
        if vector:
            self._wrap_vector(env)
        else:
            self._wrap(env, None)

    @property
    def spec(self) -> Any:
        """The inner environment's: recording changes nothing, and a spec cannot hold a buffer."""
        return self.env.spec

    def reset(self, **kwargs: Any) -> Any:
        autoreset = self._autoreset
        rows = autoreset.reset_rows(kwargs) if autoreset else None
        result = self.env.reset(**kwargs)
        last = self._obs
        has_info = autoreset is not None or reset_has_info(self.env, result, kwargs)
        self._obs = _copy(result[0] if has_info else result)
        if autoreset and rows is not None:
            autoreset.after_reset(rows, result[1])
            for row in rows.nonzero()[0].tolist():
                self._part_from(last, row, row)
        elif not self._ended:
            self._part_from(last, 0, ...)
        self._ended = False
        return result

    def step(self, action: Any) -> Any:
        obs = self._obs
        if obs is None:
            raise self._reset_needed()
        taken = _copy(action)  # Some environments clip it in place.
        result = self.env.step(action)
        self._obs = _copy(result[0])
        if self._autoreset:
            self._add_batch(self._autoreset, obs, taken, *result)
        else:
            self._add(obs, taken, result)
        return result

    def _add(self, obs: Any, action: Any, result: tuple[Any, ...]) -> None:
        if len(result) == 5:
            next_obs, reward, terminated, truncated, info = result
        else:
            next_obs, reward, done, info = result
            truncated = bool(done and info.get("TimeLimit.truncated", False))
            terminated = bool(done) and not truncated
        # After an end, only an autoreset wrapper can answer a step, and it answers with a reset.
        is_reset, self._ended = self._ended, bool(terminated or truncated)
        if self._ended:
            for key in _FINAL_KEYS:
                if key in info:
                    next_obs, self._ended = info[key], False
        if not is_reset:
            stream = self._streams.item()
            self.buffer.add(obs, action, reward, next_obs, terminated, truncated, stream=stream)

    def _add_batch(
        self,
        autoreset: Autoreset,
        obs: Any,
        action: Any,
        next_obs: Any,
        reward: Array,
        terminated: Array,
        truncated: Array,
        info: Any,
    ) -> None:
        restarted = autoreset.after_step(np.logical_or(terminated, truncated), info)
        mask = None
        if restarted.any():
            if autoreset.same_step:
                next_obs = self._with_finals(autoreset, next_obs, restarted, info)
            else:
                mask = ~restarted
        self.buffer.add_batch(
            obs, action, reward, next_obs, terminated, truncated, streams=self._streams, mask=mask
        )

    def _with_finals(self, autoreset: Autoreset, obs: Any, restarted: Array, info: Any) -> Any:
        batches = [np.array(batch) for batch in self._fields.split(obs)]
        for row in restarted.nonzero()[0].tolist():
            finals = self._fields.split(autoreset.final_observation(info, row))
            for batch, final in zip(batches, finals, strict=True):
                if np.shape(final) != batch.shape[1:]:
                    raise ValueError(
                        f"info[{autoreset.final_key!r}] has shape {np.shape(final)}, but "
                        f"observations have {batch.shape[1:]}: a wrapper inside RecordTransitions "
                        "changes observations and leaves the final ones as they were"
                    )
                batch[row] = final
        return self._fields.join(batches)

    def _part_from(self, last: Any, row: int, index: Any) -> None:
        """Keep an abandoned episode apart from the next, should that begin with the same bytes."""
        if last is not None and all(
            np.asarray(old)[index].tobytes() == np.asarray(new)[index].tobytes()
            for old, new in zip(
                self._fields.split(last), self._fields.split(self._obs), strict=True
            )
        ):
            self._streams[row] = _new_stream()


def _new_stream() -> int:
    # Random, so that no counter has to be shared with other recorders, processes or saved buffers,
    # and far above the numbers that people choose.
    return 1 << 62 | secrets.randbits(62)


def _copy(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy("K")
    if isinstance(value, int | float | np.generic | LazyFrames):
        return value
    if isinstance(value, Mapping):
        return {key: _copy(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(_copy(part) for part in value)
    return np.asarray(value).copy()
