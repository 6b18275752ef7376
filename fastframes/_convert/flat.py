"""Flat arrays in .npz or HDF5 files, whose rows are in one of three layouts.

In "obs-then-action", row t has an observation, and the action that was taken at it. In
"action-then-obs", as Dreamer and DrQ-v2 save it, row 0 is the reset with a dummy action and reward,
and each later row has an action and the observation that came of it. "ogbench" is like the first,
but a row whose `terminals` is set holds only an episode's final observation.
"""

import contextlib
import dataclasses
import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

from fastframes._convert import hdf5, limits, outcomes
from fastframes._convert.episodes import Array, Columns, Episode, blaming, filtered, single
from fastframes._convert.npy import Archive
from fastframes._images import image_axes

LAYOUTS = OBS_FIRST, ACTION_FIRST, OGBENCH = "obs-then-action", "action-then-obs", "ogbench"

_ACTIONS = ("action", "actions", "act", "acts")
_OBSERVATIONS = ("obs", "observation", "observations")
_NEXT = ("next_{}", "next.{}", "next/{}", "{}_next", "new_{}", "{}2")
_EXTRAS = (*outcomes.NAMES, *outcomes.EPISODES, "logprob")
_EXTRA_PREFIXES = ("log_", "log/", "infos/")
_D4RL = {"actions", "rewards", "terminals", "timeouts"}
_DREAMER_FLAGS = ("is_first", "is_last", "is_terminal")
# The time, DrQ-v2's episode number or Dreamer's UUID, and the length.
_AGENTS_NAME = re.compile(r"\d{8}T\d{6}(_\d+_|-[0-9a-f]{32}-)(?P<length>\d+)")


def episodes(paths: list[Path], layout: str | None) -> list[Episode]:
    found = []
    for path in paths:
        if path.stem.endswith("-val") and path.with_stem(path.stem[:-4] or "_") in paths:
            raise ValueError(f"{path.name} is the validation set of another file: name one file")
        name = f"episode {path.name}"
        with blaming(name), contextlib.ExitStack() as stack:
            file = _File(path, stack)
            own = file.layout(layout)
            steps = file.steps(own)
        found.append(Episode(name, steps, functools.partial(_open, path, own, steps)))
    return found


def metadata(paths: list[Path]) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        is_table = len(paths) == 1 and hdf5.is_file(paths[0])
        return hdf5.Archive(paths[0], stack).metadata() if is_table else {}


def _open(path: Path, layout: str, steps: int, stack: contextlib.ExitStack) -> Columns:
    return _File(path, stack).columns(layout, steps)


class _File:
    def __init__(self, path: Path, stack: contextlib.ExitStack) -> None:
        self._stem = path.stem
        self._archive = (hdf5.Archive if hdf5.is_file(path) else Archive)(path, stack)
        self._shapes = {name: header.shape for name, header in self._archive.headers.items()}
        if "stepid" in self._shapes:
            raise _not_one_episode("it is a chunk of a stream, as DreamerV3 saves")
        if "episode_ends" in self._shapes:
            raise _not_one_episode("it lists episode_ends")
        self._action, self._reward = self._one_of(_ACTIONS), self._one_of(outcomes.REWARDS)
        if not self._action:
            raise ValueError(f"it has no array 'action' or 'actions', but {list(self._shapes)}")
        self.rows = self._shapes[self._action][0]
        limits.check_steps(self.rows - 1)
        # The arrays that may be observations.
        self._rest = [
            name
            for name, shape in self._shapes.items()
            if shape and name not in (self._action, *_EXTRAS)
            if not name.startswith(_EXTRA_PREFIXES)
        ]
        self._next = self._next_names()
        self._longer = self._as_obs([n for n in self._rest if self._shapes[n][0] == self.rows + 1])
        if any(map(self._is_image, self._rest)) and not any(map(self._is_image, self._longer)):
            self._longer = []  # Such as timestamps, which say nothing of the camera's rows.

    def _is_image(self, name: str) -> bool:
        return bool(image_axes(self._shapes[name][1:], self._archive.headers[name].dtype))

    def _one_of(self, names: tuple[str, ...]) -> str:
        found = [name for name in names if self._shapes.get(name)]
        if len(found) > 1:
            raise ValueError(f"it has both {found[0]!r} and {found[1]!r}: rename one of them")
        return found[0] if found else ""

    def _as_obs(self, names: list[str]) -> list[str]:
        """`names`, unless they leave out an array that is called the observation."""
        return [] if any(n in self._rest and n not in names for n in _OBSERVATIONS) else names

    def _next_names(self) -> dict[str, str]:
        """For each observation that has one, the array of its next values."""
        pairs = {
            name: following
            for name in self._rest
            # A second camera may be "image2", so only an observation's own name takes every form.
            for form in (_NEXT if name in _OBSERVATIONS else _NEXT[:4])
            if (following := form.format(name)) in self._rest
            if form != "{}2" or "obs1" not in self._shapes
        }
        pairs = {name: pairs[name] for name in self._as_obs(list(pairs))}
        for name in self._rest:
            if name.startswith("next_obs") and name not in pairs.values():
                raise ValueError(
                    f"{name!r} pairs with no observation: for each array X of them, save next_X"
                )
        return pairs

    def layout(self, given: str | None) -> str:
        if self._next or self._longer:
            if given in (ACTION_FIRST, OGBENCH):
                raise ValueError(
                    f"layout is {given!r}, but the file has an observation before its first action "
                    "and one after its last: leave layout out"
                )
            return OBS_FIRST
        if given:
            return given
        if self._has_agents_marks():
            return ACTION_FIRST
        if isinstance(self._archive, hdf5.Archive) and self._shapes.keys() >= _D4RL:
            return OBS_FIRST
        ogbench = f". Pass layout={OGBENCH!r} if a row with terminals is only a final observation"
        raise ValueError(
            "nothing in it shows whether a row's action came before or after its observation. "
            f"Pass layout={OBS_FIRST!r} (--layout {OBS_FIRST}) if action[t] was taken at "
            f"observation t, or layout={ACTION_FIRST!r} if it led to observation t and row 0 is "
            f"the reset{ogbench * ('terminals' in self._shapes)}"
        )

    def steps(self, layout: str) -> int:
        if layout == OGBENCH:
            return int(np.sum(~self._final_rows()))
        return max(self.rows - (layout == ACTION_FIRST), 0)

    def _final_rows(self) -> Array:
        if self._shapes.get("terminals") not in ((self.rows,), (self.rows, 1)):
            raise ValueError(f"layout is {OGBENCH!r}, which needs one of `terminals` for each row")
        is_final: Array = self._whole("terminals").reshape(-1) != 0
        if not is_final[-1:].all():
            raise ValueError(f"layout is {OGBENCH!r}, but the last row's `terminals` is not set")
        return is_final

    def _whole(self, name: str) -> Array:
        with blaming(name):
            return np.asarray(self._archive.column(name).read(self._shapes[name][0]))

    def _has_agents_marks(self) -> bool:
        """Whether Dreamer or DrQ-v2 wrote it. Other episodes may also start with zeros."""
        if self.rows < 2 or not self._reward:
            return False
        if self._first(self._action).any() or self._first(self._reward).any():
            return False
        name = _AGENTS_NAME.fullmatch(self._stem)
        if name and int(name["length"]) in (self.rows - 1, self.rows):
            return True
        shapes = self._shapes
        is_drq = {"observation", "discount"} <= shapes.keys()
        is_drq &= shapes.get("reward") == (self.rows, 1)
        is_dreamer = all(key in shapes for key in ("image", "reward", "is_first", "is_terminal"))
        if not (is_drq or is_dreamer) or "action" not in shapes:
            return False
        # RLDS has Dreamer's flags in the other layout, with no vectors for discrete actions and
        # with the dummy action last.
        is_vector = self._archive.headers["action"].dtype.kind == "f" and len(shapes["action"]) == 2
        return is_vector and bool(self._last("action").any())

    def _first(self, name: str) -> Array:
        with blaming(name):
            return np.asarray(self._archive.column(name).read(1))

    def _last(self, name: str) -> Array:
        column, count = self._archive.column(name), (1 << 20) // (self._first(name).nbytes + 1) + 1
        with blaming(name):
            for _ in range(0, self.rows, count):
                rows = column.read(count)
        return np.asarray(rows[-1])

    def columns(self, layout: str, steps: int) -> Columns:
        arrays = {name: self._archive.column(name) for name in self._shapes}
        arrays |= {n: single(arrays[n], self.rows) for n, s in self._shapes.items() if not s}
        if layout == OGBENCH:
            is_final = self._final_rows()
            arrays = {
                n: filtered(each, ~is_final) for n, each in arrays.items() if n != "terminals"
            }

        def take(names: dict[str, str]) -> Any:
            found = {key: arrays.pop(name) for key, name in names.items()}
            is_bare = len(found) == 1 and found.keys() <= set(_OBSERVATIONS)
            return found.popitem()[1] if is_bare else found

        has_reset_row: tuple[str, ...] = ("obs",) if self._longer and not self._next else ()
        if layout == ACTION_FIRST:
            has_reset_row = ("obs", "action", "reward", "extras")
        observations = list(self._next) or self._longer or self._rest
        if (
            layout != ACTION_FIRST
            and observations is self._rest
            and {*observations} & {*_OBSERVATIONS}
        ):
            # Beside an array of that name, others may be values or returns, which no policy sees.
            observations = [n for n in observations if n in _OBSERVATIONS or self._is_image(n)]
        obs, next_obs = take({name: name for name in observations}), take(self._next)
        if layout == OGBENCH:
            follows = np.append(False, ~is_final[:-1])
            arrays |= {name: filtered(self._archive.column(name), follows) for name in observations}
            next_obs = take({name: name for name in observations})
        columns = Columns(
            obs=obs,
            next_obs=next_obs or None,
            action=arrays.pop(self._action),
            extras=arrays,
            has_reset_row=has_reset_row,
        )
        columns = outcomes.with_outcomes(columns, steps, "each")
        if layout == OGBENCH:
            columns.truncated = columns.truncated | (is_final[follows] & ~columns.terminated)
        if has_reset_row:
            self._require_one_episode(columns, layout)
        if layout == ACTION_FIRST:  # The steps' own flags say all that Dreamer's do.
            said = [name for name in _DREAMER_FLAGS if self._shapes.get(name)]
            extras = {name: column for name, column in columns.extras.items() if name not in said}
            columns = dataclasses.replace(columns, extras=extras)
        return columns

    def _require_one_episode(self, columns: Columns, layout: str) -> None:
        """After an early end, a row may be a reset or a step. Only `is_first` tells which."""
        early = np.atleast_1d(columns.terminated | columns.truncated)[:-1]
        if layout == ACTION_FIRST and self._shapes.get("is_first"):
            # Dreamer's Atari is terminal when a life is lost, and goes on without a reset.
            early = self._whole("is_first")[1:]
        if layout == ACTION_FIRST and self._shapes.get("step_type"):  # dm_env's, where 0 is a reset
            early = self._whole("step_type")[1:] == 0
        if early.any():
            raise _not_one_episode("an episode ends before its last row")


def _not_one_episode(cause: str) -> ValueError:
    return ValueError(f"{cause}, so it is not one episode. Save a file for each episode")
