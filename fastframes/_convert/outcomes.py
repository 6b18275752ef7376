"""Rewards, ends and discounts, under the names that datasets give them."""

import dataclasses
from typing import Literal

import numpy as np

from fastframes._convert.episodes import Array, Column, Columns, blaming, in_memory

REWARDS = ("next.reward", "rewards", "reward", "rews", "rew", "r")
TERMINATED = (
    *("next.terminated", "terminated", "terminateds", "terminations", "term", "terms"),
    *("terminals", "terminal", "is_terminal"),
)
TRUNCATED = (
    *("next.truncated", "truncated", "truncateds", "truncations", "trunc", "truncs"),
    *("timeouts", "timeout"),
)
DONE = ("next.done", "done", "dones")  # Terminated, unless another column tells the two apart.
NOT_DONE = ("not_done", "not_dones")
LAST = ("is_last",)  # Truncated, unless another column says terminated.
FIRST = ("is_first", "episode_starts", "episode_start")  # As if the step before were LAST.
EPISODES = ("episode_id", "episode_ids", "episode_index")  # In a stream, as FIRST at a change.
DISCOUNTS = ("discount", "discounts")
NAMES = (*REWARDS, *TERMINATED, *TRUNCATED, *DONE, *NOT_DONE, *LAST, *FIRST, *DISCOUNTS)

EarlyEnds = Literal["each", "last of a run", "none"]


def with_outcomes(columns: Columns, steps: int, early_ends: EarlyEnds) -> Columns:
    """Fill `reward`, `terminated`, `truncated` and `discount` from the columns in `extras`.

    A source puts all such columns in `extras`, under its own names, and calls this last. The
    reward moves out. Ends and discounts are read here, and also stay in `extras` as they are.

    Args:
        columns: An open episode, of whose `extras` no row has been read.
        steps: Its length.
        early_ends: Which flags before the last step end an episode. "each" is for a stream of
            episodes. "last of a run" is for flags that may stay set for some steps, as LeRobot's
            do. "none" is for flags that mark success in a demo that goes on, as robomimic's do.
            A terminal step that ends no episode gets a discount of 0, so no return looks past it.
    """
    extras = dict(columns.extras)
    first = int("extras" in columns.has_reset_row)

    def values(name: str) -> Array | None:
        """A row for each step, or None if there is no such column of numbers."""
        column = extras.get(name)
        if not isinstance(column, Column) or column.decode or not steps:
            return None
        if column.length != first + steps:
            raise ValueError(
                f"{name} has {column.length} rows, but {steps} steps need {first + steps}"
            )
        with blaming(name):
            rows = np.asarray(column.read(first + steps))
        extras[name] = dataclasses.replace(column, read=in_memory(rows).read)
        return rows[first:].reshape(steps, -1) if rows.dtype.kind in "biuf" else None

    def is_single(name: str) -> bool:
        return isinstance(extras.get(name), Column) and extras[name].is_single

    def of_each_step(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if not is_single(name))

    def flags(names: tuple[str, ...]) -> Array | None:
        found = []
        for name in names:
            if (rows := values(name)) is None:
                continue
            if rows.shape[1] != 1:
                raise ValueError(f"{name} has {rows.shape[1]} values a step, but an end is one")
            found.append((rows[:, 0] != 0) & (last if is_single(name) else True))
        return np.any(found, axis=0) if found else None

    never, last = np.zeros(steps, bool), np.zeros(steps, bool)
    last[-1:] = True
    discount, ends_at_zero = np.ones(steps, np.float32), False
    for name in DISCOUNTS:
        rows = values(name)
        if rows is not None and rows.shape[1] == 1 and np.all((rows >= 0) & (rows <= 1)):
            ends_at_zero = not rows[-1, 0]
            if not is_single(name):  # That would be the learner's gamma.
                discount = rows[:, 0].astype(np.float32)
            break

    terminated, truncated, done, is_last = map(flags, (TERMINATED, TRUNCATED, DONE, LAST))
    if done is None and (goes_on := flags(of_each_step(NOT_DONE))) is not None:
        done = ~goes_on
    is_told = terminated is not None
    if terminated is None:
        if done is None:
            terminated = last & ends_at_zero
        else:
            terminated = done if truncated is None else done & ~truncated
    truncated, done, is_last = (never if f is None else f for f in (truncated, done, is_last))
    truncated = truncated | ((done | is_last) & ~terminated)
    for name in EPISODES if early_ends == "each" else ():
        if (rows := values(name)) is not None:
            truncated[:-1] |= (rows[1:] != rows[:-1]).any(axis=1) & ~terminated[:-1]
    if (is_first := flags(of_each_step(FIRST))) is not None:
        truncated[:-1] |= is_first[1:] & ~terminated[:-1]
    if is_told and ends_at_zero and not terminated[-1]:
        discount[-1] = 1  # It was written as 1 - done, and the flag knows better.

    ends = terminated | truncated
    if early_ends == "none":
        ends &= last
    elif early_ends == "last of a run":
        ends[:-1] &= ~ends[1:]
    discount[terminated & ~ends] = 0

    reward = columns.reward
    for name in REWARDS:
        if reward is None and isinstance(extras.get(name), Column) and not is_single(name):
            reward = extras.pop(name)
    return dataclasses.replace(
        columns,
        reward=reward,
        extras=extras,
        terminated=terminated & ends,
        truncated=truncated & ends,
        discount=None if np.all(discount == 1) else discount,
    )
