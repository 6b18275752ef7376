"""Which rows of a vector environment's results begin an episode, and where the last one ended."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastframes._wrappers.arrays import Array, as_array, as_flags
from fastframes._wrappers.finals import FINAL_KEYS, final_in_row
from fastframes._wrappers.library import LibraryWrapper, layers_of, library_of, version_of
from fastframes._wrappers.vector_kinds import kind_of

# The environment that each row of a result belongs to: `ALL`, or an array of indices.
Rows = slice | Array
ALL = slice(None)

_DECLARE = 'Set its metadata["autoreset_mode"] to "NextStep", "SameStep" or "Disabled"'


class Step(NamedTuple):
    """What a step was for each row of its result.

    Attributes:
        ended: Whether it ended an episode.
        restarted: Whether its observation is the first of an episode.
        idle: Whether it was no transition, as when it only reset the environment.
    """

    ended: Array
    restarted: Array
    idle: Array


class Autoreset:
    """Follows one vector environment's resets. Give it the result of every `reset` and `step`.

    What the environment's class and declarations leave open is read from those results.

    Attributes:
        final_key: The key of `info` that holds final observations, if `same_step`.
    """

    def __init__(self, envs: Any, wrapper: str) -> None:
        self._family, self._mode, self._obeys_mask = kind_of(envs, wrapper)
        *wrappers, core = layers_of(envs)
        self._wrapper, self._name = wrapper, type(core).__name__
        self._modern = version_of(library_of(envs)) >= (1, 0)
        self.final_key = "final_obs" if self._modern else "final_observation"
        if self._family == "supersuit":
            self.final_key = "terminal_observation"
        # Other wrappers may change rewards and observations, which then prove less.
        self._unaltered = all(_alters_nothing(layer) for layer in wrappers)
        self._mode_unproven = False
        self._warned: set[str] = set()
        self._game_starts = np.zeros(core.num_envs, np.int64)
        self._over = np.zeros(core.num_envs, bool)  # Ended, and not restarted yet.
        self._moved = np.zeros(core.num_envs, bool)  # Stepped since it last restarted.
        # Without shared memory, AsyncVectorEnv's workers still make an autoreset that was due
        # when `reset` was called.
        self._reset_leaves_due = getattr(core, "shared_memory", True) is False

    @property
    def same_step(self) -> bool:
        """Whether an ending step already returns the next episode's first observation."""
        return self._mode == "SameStep"

    def rows_of(self, info: Any) -> Rows:
        """Return whose results these are. EnvPool returns only those that it was asked for."""
        if self._family != "envpool":
            return ALL
        try:
            ids = info["env_id"] if isinstance(info, Mapping) else [row["env_id"] for row in info]
        except KeyError:
            return ALL  # A partial result is then refused for its shape.
        rows = as_array(ids).astype(np.intp)
        return ALL if np.array_equal(rows, np.arange(len(self._over))) else rows

    def mask_in(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Array | None:
        """Return the mask of `reset(*args, **kwargs)`. Ask first: Gymnasium's vectors remove it."""
        if self._obeys_mask is not False:
            for options in (*args, kwargs.get("options")):
                if isinstance(options, Mapping) and options.get("reset_mask") is not None:
                    return as_flags(options["reset_mask"]).copy()
        return None

    def after_reset(
        self,
        rows: Rows,
        mask: Array | None,
        info: Any,
        changed: Callable[[], Array] | None,
        has_options: bool,
    ) -> Array:
        """Return the rows of the result that begin an episode.

        Args:
            rows: From `rows_of`.
            mask: From `mask_in`.
            info: What `reset` returned.
            changed: Says which rows show something new. None at the first reset.
            has_options: Whether `reset` was given more than a seed.
        """
        restarted = np.ones_like(self._over[rows])
        if mask is not None and rows is ALL and self._was_obeyed(mask, changed):
            restarted = mask
        elif mask is None and has_options and changed and self._family == "unknown":
            self._doubt_whole_reset(changed())
        self._moved[rows] &= ~restarted
        if not self._reset_leaves_due:
            self._over[rows] &= ~restarted
        if self._family == "ale":
            self._new_games(info)
        return restarted

    def after_step(self, rows: Rows, result: tuple[Any, ...]) -> Step:
        """Say what the step that returned `result` was."""
        _, reward, terminated, truncated, info = result
        ended = as_flags(terminated) | as_flags(truncated)
        over = self._over[rows].copy()
        if self._mode is None and ended.any():
            self._find_mode(ended, info)
        elif self._mode_unproven and over.any():
            self._require_reset_step(over, ended, as_array(reward))

        if self._family == "supersuit" and self.same_step:
            # Rows are agents. One that ends early waits for its game to end.
            finals = [final_in_row(info, self.final_key, row) for row in range(len(ended))]
            restarted, idle = (over | ended) & [final is not None for final in finals], over
            self._over[rows] = (over | ended) & ~restarted
        elif self.same_step:
            restarted, idle = ended, over
        else:
            restarted = idle = over
            if self._mode == "NextStep":
                self._over[rows] = ended
        if self._family == "ale":
            restarted = restarted & self._new_games(info)
            idle = idle & restarted
        self._moved[rows] = ~restarted
        return Step(ended, restarted, idle)

    def final_observation(self, info: Any, row: int) -> Any:
        """Return the last observation of the episode that just ended in `row`."""
        for key in (self.final_key, *FINAL_KEYS):
            final = final_in_row(info, key, row)
            if final is not None:
                self.final_key = key
                return final
        raise ValueError(
            f"environment {row} ended under same-step autoreset, but "
            f"info[{self.final_key!r}] does not hold its final observation"
        )

    def _find_mode(self, ended: Array, info: Any) -> None:
        """At the first end: only a step that also resets needs `info` for the final observation."""
        rows = ended.nonzero()[0].tolist()
        has_final = any(final_in_row(info, k, row) is not None for k in FINAL_KEYS for row in rows)
        if has_final or not self._modern:  # Before Gymnasium 1.0 there was no other mode.
            self._mode = "SameStep"
            return
        self._mode, self._mode_unproven = "NextStep", True
        self._warn(
            f"{self._name} declares no autoreset mode, and ended an episode with no final "
            f"observation in info. {self._wrapper} goes on as if the next step resets it, which is "
            f"wrong if this step did. {_DECLARE}"
        )

    def _require_reset_step(self, over: Array, ended: Array, reward: Array) -> None:
        """A step that only resets pays nothing and ends nothing."""
        if ended[over].any() or (self._unaltered and reward[over].any()):
            raise ValueError(
                f"{self._name} declares no autoreset mode, and the step after an episode's end "
                f"gave a reward or an end, so {self._wrapper} cannot take it for a reset. "
                f'{_DECLARE}. "SameStep" needs the final observations in info["final_obs"]'
            )

    def _was_obeyed(self, mask: Array, changed: Callable[[], Array] | None) -> bool:
        """An environment that ignores the mask shows something new in a row that it left out."""
        if self._obeys_mask:
            return True
        if mask.shape != self._over.shape:
            return False
        if changed is None or not (changed() & ~mask).any():
            return True
        if self._unaltered:
            self._obeys_mask = False
        self._warn(
            f"observations that reset_mask left out have changed, so {self._wrapper} takes it "
            f"that {self._name} reset them too. If it did not, return them as they were, and put "
            f"wrappers that change them outside {self._wrapper}"
        )
        return False

    def _doubt_whole_reset(self, changed: Array) -> None:
        if changed.any() and (self._moved & ~changed).any():
            self._warn(
                f"{self._name}.reset left some observations as they were, but {self._wrapper} "
                "takes it that every episode began anew. To reset only some environments, name "
                'them in options["reset_mask"] too'
            )

    def _new_games(self, info: Any) -> Array:
        """With `life_loss_info`, which ale-py does not expose, an end may bring no reset.

        Its counters tell: the emulator's frame at which the game began moves only at a reset.
        """
        try:
            frames, in_episode = (
                as_array(info[key] if isinstance(info, Mapping) else [row[key] for row in info])
                for key in ("frame_number", "episode_frame_number")
            )
        except (KeyError, TypeError):
            raise ValueError(
                "AtariVectorEnv's info must keep frame_number and episode_frame_number: without "
                "them an end under life_loss_info cannot be told from a reset"
            ) from None
        starts = frames - in_episode
        moved: Array = starts != self._game_starts
        self._game_starts = starts
        return moved

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, stacklevel=5)


def has_options(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    """Say whether `reset(*args, **kwargs)` is given more than a seed."""
    given = (*args, *(value for key, value in kwargs.items() if key != "seed"))
    return any(bool(v) if isinstance(v, Mapping) else v is not None for v in given)


def _alters_nothing(wrapper: Any) -> bool:
    harmless = ("NumpyToTorch", "ArrayConversion", "DictInfoToList", "RecordEpisodeStatistics")
    return isinstance(wrapper, LibraryWrapper) or type(wrapper).__name__ in harmless
