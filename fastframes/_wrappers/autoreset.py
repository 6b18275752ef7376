"""Which rows of a vector environment's results begin an episode, and where the last one ended."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastframes._wrappers.fields import Array
from fastframes._wrappers.library import is_vector, library_of, version_of


class Autoreset:
    """Follows one vector environment's resets. Give it the result of every `reset` and `step`.

    Attributes:
        same_step: Whether an ending step already returns the next episode's first observation.
            If not, a restarted row is no transition.
        final_key: The key of `info` that holds final observations, if `same_step`.
    """

    def __init__(self, envs: Any, wrapper: str) -> None:
        library, core = library_of(envs), envs.unwrapped
        version = version_of(library)
        if not is_vector(envs):
            raise TypeError(
                f"{wrapper} needs a vector environment, but {type(envs).__name__} is a single "
                "one: use FrameStack"
            )
        if version < (0, 26):
            raise TypeError(
                f"{wrapper} needs a vector environment of Gymnasium or of gym 0.26, not of gym "
                f"{library.__version__}"
            )
        if getattr(core, "batch_size", core.num_envs) != core.num_envs:
            raise ValueError(
                f"{wrapper} cannot follow {type(core).__name__} with batch_size={core.batch_size} "
                f"and num_envs={core.num_envs}: a row is a different environment at each step. "
                'Leave batch_size out, or call add_batch with streams=info["env_id"]'
            )
        mode = _declared_mode(envs) if version >= (1, 0) else "SameStep"
        self.same_step = mode == "SameStep"
        self.final_key = "final_obs" if version >= (1, 0) else "final_observation"
        self._next_step = mode == "NextStep"
        self._knows_reset_mask = version >= (1, 1)
        self._is_ale = any(cls.__name__ == "AtariVectorEnv" for cls in type(core).__mro__)
        self._game_starts = np.zeros(core.num_envs, np.int64)
        self._due = np.zeros(core.num_envs, bool)
        # Without shared memory, AsyncVectorEnv's workers still make an autoreset that was due
        # when `reset` was called.
        self._reset_leaves_due = getattr(core, "shared_memory", True) is False

    def reset_rows(self, arguments: Mapping[str, Any]) -> Array:
        """Return the rows that `reset(**arguments)` restarts. Ask first: it consumes the mask."""
        mask = (arguments.get("options") or {}).get("reset_mask")
        if mask is None or not self._knows_reset_mask:
            return np.ones_like(self._due)
        return np.array(mask)

    def after_reset(self, rows: Array, info: Any) -> None:
        if not self._reset_leaves_due:
            self._due = self._due & ~rows
        if self._is_ale:
            self._new_games(info)

    def after_step(self, ended: Array, info: Any) -> Array:
        """Return the rows whose observation is the first of an episode."""
        restarted = ended if self.same_step else self._due
        if self._next_step:
            self._due = ended
        return restarted & self._new_games(info) if self._is_ale else restarted

    def final_observation(self, info: Any, row: int) -> Any:
        """Return the last observation of the episode that just ended in `row`."""
        if isinstance(info, Mapping):
            final = info[self.final_key][row] if self.final_key in info else None
        else:
            final = info[row].get(self.final_key)
        if final is None:
            raise ValueError(
                f"environment {row} ended under same-step autoreset, but "
                f"info[{self.final_key!r}] does not hold its final observation"
            )
        return final

    def _new_games(self, info: Any) -> Array:
        """With `life_loss_info`, which ale-py does not expose, an end may bring no reset.

        Its counters tell: the emulator's frame at which the game began moves only at a reset.
        """
        try:
            starts = info["frame_number"] - info["episode_frame_number"]
        except (KeyError, TypeError):
            raise ValueError(
                "AtariVectorEnv's info must keep frame_number and episode_frame_number: without "
                "them an end under life_loss_info cannot be told from a reset"
            ) from None
        moved: Array = starts != self._game_starts
        self._game_starts = starts
        return moved


def _declared_mode(envs: Any) -> str:
    # The attribute comes first because ale-py and Gymnasium 1.1 write the mode into a `metadata`
    # dict that belongs to a class, where the next environment overwrites it.
    mode = getattr(envs.unwrapped, "autoreset_mode", None)
    if mode is None and envs.metadata is not library_of(envs).vector.VectorEnv.metadata:
        mode = envs.metadata.get("autoreset_mode")
    name = "NextStep" if mode is None else getattr(mode, "value", mode)
    if name not in ("NextStep", "SameStep", "Disabled"):
        raise ValueError(f"autoreset_mode must be NextStep, SameStep or Disabled, not {mode!r}")
    return str(name)
