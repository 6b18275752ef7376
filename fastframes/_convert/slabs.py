"""Cutting an episode into slabs: runs of steps that are read, and then added, at once."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

from fastframes._convert import limits, pictures, resizing
from fastframes._convert.episodes import Array, Column, Columns, Episode, blaming
from fastframes._convert.keys import picked
from fastframes._support import trees

SLAB_BYTES = 8 << 20
_MOST_STEPS = 4096

# `spread(work, count)` calls `work(start, stop)` on several threads, to cover `range(count)`.
Spread = Callable[[Callable[[int, int], None], int], None]


@dataclasses.dataclass(frozen=True)
class Options:
    resize: resizing.Sizes | None
    keys: Sequence[str] | None


@dataclasses.dataclass
class Slab:
    episode: str
    steps: int
    nbytes: int  # Uncompressed, before or after resizing, whichever is more.
    fields: dict[str, Any]  # The arguments of `add_batch`.
    ends_lack_next_obs: bool


class _Window:
    """Slides along a column. For `n` steps it gives `n + 1` rows, so neighbours overlap by one.

    `obs` and `next_obs` are then two views of one array. A column that has only a row for each
    step repeats its last.
    """

    def __init__(self, name: str, column: Column, key: str, sizes: resizing.Sizes | None) -> None:
        self._name = name
        with blaming(name):
            rows = column.read(1)
            if not len(rows):
                raise ValueError("it is empty")
            if column.may_hold_files and not column.decode and pictures.is_file(rows[0]):
                column = dataclasses.replace(column, decode=pictures.decode_undeclared)
            first = next(column.decode(rows)) if column.decode else np.asarray(rows)[0, ...]
            limits.check_row(first.nbytes)
            self.resizer = resizing.resizer_for(sizes, key, column.content, first)
            self.stored_bytes = self.resizer.nbytes(first) if self.resizer else first.nbytes
            limits.check_row(self.stored_bytes, "resize would give it")
        self._column = column
        self.row_bytes = max(first.nbytes, self.stored_bytes)
        self.has_ended = False
        self._held = self._fitted(first)

    def _fitted(self, row: Array) -> Array:
        return self.resizer(row) if self.resizer else row

    def advance(self, steps: int, spread: Spread) -> Array:
        with blaming(self._name):
            rows = self._column.read(steps)
            self.has_ended = len(rows) < steps
            window = np.empty((1 + len(rows) + self.has_ended, *self._held.shape), self._held.dtype)
            window[:1] = self._held
            if self._column.decode or self.resizer:
                spread(lambda a, b: self._fill(window[1 + a : 1 + b], rows[a:b]), len(rows))
            elif len(rows):
                window[1 : 1 + len(rows)] = rows
        if self.has_ended:
            window[-1] = window[-2]
        self._held = window[-1, ...].copy()
        return window

    def _fill(self, out: Array, rows: Any) -> None:
        decode = self._column.decode or iter
        for i, row in enumerate(map(self._fitted, decode(rows))):
            if (row.shape, row.dtype) != (out.shape[1:], out.dtype):
                raise ValueError(
                    f"its pictures change from {out.dtype} {out.shape[1:]} "
                    f"to {row.dtype} {row.shape}"
                )
            out[i] = row


def slabs(episode: Episode, options: Options, spread: Spread) -> Generator[Slab, None, None]:
    with blaming(episode.name), contextlib.ExitStack() as stack:
        columns = episode.open(stack)
        if options.keys is not None:
            columns = picked(columns, options.keys)
        if not trees.leaves(columns.obs):
            raise ValueError("it has no observations")
        # None for a plain video, whose `episode.steps` is an estimate.
        remaining = None if trees.leaves(columns.obs)[0].length is None else episode.steps
        if remaining == 0:
            raise ValueError("it has no steps")
        windows = _windows(columns, episode.steps, options.resize)
        step_bytes = sum(window.row_bytes for window in trees.leaves(windows))
        most = min(max(SLAB_BYTES // max(step_bytes, 1), 1), _MOST_STEPS)
        is_last, done = False, 0
        while not is_last:
            rows = _advanced(windows, min(most, remaining or most), spread)
            steps = len(trees.leaves(rows)[0]) - 1
            if remaining is None:
                is_last = trees.leaves(windows)[0].has_ended
            else:
                remaining -= steps
                is_last = remaining == 0
            fields = _fields(rows, columns, slice(done, done + steps), is_last)
            done += steps
            yield Slab(episode.name, steps, steps * step_bytes, fields, columns.lacks_final_obs)


def _windows(columns: Columns, steps: int, sizes: resizing.Sizes | None) -> dict[str, Any]:
    resizers: dict[str, resizing.Resizer | None] = {}
    stored: collections.Counter[str] = collections.Counter()

    def window(path: trees.Path, column: Column) -> _Window:
        field = str(path[0])
        name, key = trees.label(field, path[1:]), "/".join(map(str, path[1:])) or "obs"
        expected = steps + (field in columns.has_reset_row)
        if column.length not in (None, expected):
            cause = f"{name} has {column.length} rows, but {steps} steps need {expected}"
            can_go = len(path) > 1 and field != "action"
            raise ValueError(f"{cause}. keys can leave it out" if can_go else cause)
        is_obs = field in ("obs", "next_obs")
        made = _Window(name, column, key, sizes if is_obs else None)
        if field == "obs":
            resizers[key] = made.resizer
        part = field if is_obs else "reward, action and extras"
        stored[part] += made.stored_bytes
        limits.check_row(stored[part], f"{part}: at least")
        return made

    fields = ("obs", "next_obs", "action", "reward", "extras")
    tree = {field: getattr(columns, field) or None for field in fields}
    windows: dict[str, Any] = trees.convert("the episode", tree, window)
    if sizes:
        resizing.check_used(sizes, resizers)
    return windows


def _advanced(windows: dict[str, Any], steps: int, spread: Spread) -> Any:
    return trees.convert("", windows, lambda _, window: window.advance(steps, spread))


def _fields(rows: dict[str, Any], columns: Columns, span: slice, is_last: bool) -> dict[str, Any]:
    steps = span.stop - span.start

    def part(field: str, first: int) -> Any:
        return trees.convert(field, rows[field], lambda _, window: window[first : first + steps])

    fields = {
        field: part(field, field in columns.has_reset_row)
        for field in ("action", "reward", "extras")
    }
    fields["obs"] = part("obs", 0)
    fields["next_obs"] = part("obs", 1) if rows["next_obs"] is None else part("next_obs", 0)
    if fields["reward"] is None:
        fields["reward"] = np.zeros(steps, np.float32)
    elif fields["reward"].size == steps:
        fields["reward"] = fields["reward"].reshape(steps)
    last = (np.arange(steps) == steps - 1) & is_last
    terminated, truncated = (
        last & flags if isinstance(flags, bool) else flags[span]
        for flags in (columns.terminated, columns.truncated)
    )
    fields["terminated"], fields["truncated"] = terminated, truncated | (last & ~terminated)
    if columns.discount is not None:
        fields["discounts"] = columns.discount[span]
    early = (terminated | truncated) & ~last
    if early.any() and columns.lacks_final_obs:
        # The row after an end is the first of another episode.
        following = np.arange(steps) + ~early
        fields["next_obs"] = trees.convert("obs", rows["obs"], lambda _, window: window[following])
    return fields
