"""Which rows of a vector environment's results begin an episode, and where the last one ended."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastframes._wrappers.arrays import Array, as_array, as_flags, changed_rows, same_values
from fastframes._wrappers.fields import Fields
from fastframes._wrappers.finals import FINAL_KEYS, final_in_row
from fastframes._wrappers.library import LibraryWrapper, layers_of, library_of, version_of
from fastframes._wrappers.modes import HOW_TO_DECLARE
from fastframes._wrappers.reuse import End, ReuseCheck, protect_finals
from fastframes._wrappers.vector_kinds import kind_of

# The environment that each row of a result belongs to: `ALL`, or an array of indices.
Rows = slice | Array
ALL = slice(None)

_NEVER_RESET = "reset leaves out environments that were never reset: reset them all first"


class Request(NamedTuple):
    """What a call of `reset` asks for.

    Attributes:
        option: The option that names only some environments, if the vector may obey it.
        mask: The environments that are to be reset.
        has_options: Whether `reset` is given more than a seed.
    """

    option: str | None
    mask: Array
    has_options: bool


class Step(NamedTuple):
    """What a step was for each row of its result.

    Attributes:
        ended: Whether it ended an episode.
        restarted: Whether its observation is the first of an episode.
        idle: Whether it was no transition, as when it only reset the environment.
        finals: The fields of the final observation, for each row that both ended and restarted.
    """

    ended: Array
    restarted: Array
    idle: Array
    finals: dict[int, list[Array]]


class Autoreset:
    """Follows one vector environment's resets. Give it the result of every `reset` and `step`.

    Attributes:
        family: As in `VectorKind`.
        final_key: The key of `info` that holds final observations, if `same_step`.
        is_following: False until the first reset, and from a refused result until the next.
    """

    def __init__(self, envs: Any, fields: Fields, wrapper: str) -> None:
        self.family, self._mode, self._obeys, keeps_finals = kind_of(envs, wrapper)
        layers = layers_of(envs)
        core = layers[-1]
        self._fields, self._wrapper, self._name = fields, wrapper, type(core).__name__
        modern = version_of(library_of(envs)) >= (1, 0)
        self.final_key = "final_obs" if modern else "final_observation"
        if self.family == "supersuit":
            self.final_key = "terminal_observation"
        if keeps_finals and self.family == "sync":
            protect_finals(core.envs)
        is_checked = any(isinstance(layer, LibraryWrapper) for layer in layers)
        self._reuse = ReuseCheck(fields.labels, layers, keeps_finals or is_checked)
        self.is_following = False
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
        if self.family != "envpool":
            return ALL
        try:
            ids = info["env_id"] if isinstance(info, Mapping) else [row["env_id"] for row in info]
        except KeyError:
            return ALL  # A partial result is then refused for its shape.
        rows = as_array(ids).astype(np.intp)
        return ALL if np.array_equal(rows, np.arange(len(self._over))) else rows

    def request_in(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Request:
        """Read `reset(*args, **kwargs)`. Ask first: Gymnasium's vectors remove the mask."""
        given = (*args, *(value for key, value in kwargs.items() if key != "seed"))
        for option in self._obeys:
            for options in given:
                if isinstance(options, Mapping) and options.get(option) is not None:
                    mask = _as_mask(option, options[option], len(self._over))
                    if not (self.is_following or mask.all()):
                        raise ValueError(_NEVER_RESET)
                    return Request(option, mask, True)
        has_options = any(bool(v) if isinstance(v, Mapping) else v is not None for v in given)
        return Request(None, np.ones_like(self._over), has_options)

    def after_reset(
        self, rows: Rows, request: Request, info: Any, before: list[Array], shown: list[Array]
    ) -> Array:
        """Return the rows of the result that begin an episode.

        Args:
            rows: From `rows_of`.
            request: From `request_in`.
            info: What `reset` returned.
            before: The fields of the rows' last observations, if `is_following`.
            shown: The fields of their new ones.
        """
        was_following, self.is_following = self.is_following, False
        restarted = request.mask if rows is ALL else np.ones_like(self._over[rows])
        if not was_following:
            if len(restarted) < len(self._over):
                raise ValueError(_NEVER_RESET)
        elif request.option is not None:
            if not self._obeys[request.option]:
                self._require_obeyed(request, changed_rows(before, shown))
        elif request.has_options and self.family == "unknown":
            self._require_whole_reset(changed_rows(before, shown))
        self._moved[rows] &= ~restarted
        if not self._reset_leaves_due:
            self._over[rows] &= ~restarted
        if self.family == "ale":
            self._new_games(info)
        self.is_following = True
        return restarted

    def after_step(
        self, rows: Rows, result: tuple[Any, ...], before: list[Array], shown: list[Array]
    ) -> Step:
        """Say what the step that returned `result` was. The rest is as for `after_reset`."""
        _, _, terminated, truncated, info = result
        self.is_following = False
        ended = as_flags(terminated) | as_flags(truncated)
        over = self._over[rows].copy()
        if self._mode is None and ended.any():
            self._require_finals(ended, info, shown)
            self._mode = "SameStep"

        if self.family == "supersuit" and self.same_step:
            # Rows are agents. One that ends early waits for its game to end.
            given = [final_in_row(info, self.final_key, row) for row in range(len(ended))]
            restarted, idle = (over | ended) & [final is not None for final in given], over
            self._over[rows] = (over | ended) & ~restarted
        elif self.same_step:
            restarted, idle = ended, over
        else:
            restarted = idle = over
            if self._mode == "NextStep":
                self._over[rows] = ended
        if self.family == "ale":
            restarted = restarted & self._new_games(info)
            idle = idle & restarted
        self._moved[rows] = ~restarted
        finals = {}
        if self.same_step and restarted.any():
            finals = self._finals(restarted, info, before, shown)
        self.is_following = True
        return Step(ended, restarted, idle, finals)

    def _finals(
        self, restarted: Array, info: Any, before: list[Array], shown: list[Array]
    ) -> dict[int, list[Array]]:
        given = {row: self._final(info, row, shown) for row in restarted.nonzero()[0].tolist()}
        if self._reuse.doubted:
            self._reuse.require_whole(
                [
                    End([old[row] for old in before], final, [new[row] for new in shown])
                    for row, final in given.items()
                ]
            )
        return {row: [as_array(part) for part in final] for row, final in given.items()}

    def _final(self, info: Any, row: int, shown: list[Array]) -> list[Any]:
        """Return the fields of the last observation of the episode that just ended in `row`."""
        for key in (self.final_key, *FINAL_KEYS):
            if (final := final_in_row(info, key, row)) is not None:
                break
        else:
            raise ValueError(
                f"environment {row} ended under same-step autoreset, but "
                f"info[{self.final_key!r}] does not hold its final observation"
            )
        self.final_key = key
        parts = self._fields.split(final, key)
        for part, batch, label in zip(parts, shown, self._fields.labels, strict=True):
            if (shape := tuple(np.shape(part))) != batch.shape[1:]:
                raise ValueError(
                    f"info[{key!r}]{label} has shape {shape}, but observations have "
                    f"{batch.shape[1:]}: a wrapper inside {self._wrapper} changes "
                    "observations and leaves the final ones as they were"
                )
        return parts

    def _require_finals(self, ended: Array, info: Any, shown: list[Array]) -> None:
        """With no mode declared, only a final observation that is not the one shown tells it."""
        for row in ended.nonzero()[0].tolist():
            if any(final_in_row(info, key, row) is not None for key in FINAL_KEYS):
                pairs = zip(self._final(info, row, shown), shown, strict=True)
                if not all(same_values(final, batch[row]) for final, batch in pairs):
                    return
        raise ValueError(
            f"{self._name} ended an episode, but does not say how it resets, which "
            f"{self._wrapper} needs to know. {HOW_TO_DECLARE}"
        )

    def _require_obeyed(self, request: Request, changed: Array) -> None:
        if (changed & ~request.mask).any():
            raise ValueError(
                f"observations that {request.option} left out have changed, so {self._wrapper} "
                f"cannot tell whether {self._name} reset them too. If it did, reset it without "
                f"{request.option}. If not, return them as they were, and put wrappers that change "
                f"them outside {self._wrapper}"
            )

    def _require_whole_reset(self, changed: Array) -> None:
        if changed.any() and (self._moved & ~changed).any():
            raise ValueError(
                f"{self._name}.reset was given options and left some observations as they were, so "
                f"{self._wrapper} cannot tell which episodes began anew. Name them in "
                'options["reset_mask"] too'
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


def _as_mask(option: str, value: Any, count: int) -> Array:
    """`reset_mask` has a flag for each environment, and `env_idx` indexes them."""
    given, mask = as_array(value), np.zeros(count, bool)
    try:
        if option == "reset_mask":
            return as_flags(given).reshape(count).copy()
        if given.size:
            mask[given] = True
    except (IndexError, ValueError):
        raise ValueError(f"{option} does not fit a vector of {count}: it is {given}") from None
    return mask
