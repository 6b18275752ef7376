"""The arguments of `add_episode`, as the rows of one add."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastframes._limits import MAX_OBSERVATION_BYTES, SIZE_LIMIT
from fastframes._replay.schema.slots import batch_length, control, numeric_array
from fastframes._replay.schema.texts import is_text
from fastframes._support import trees
from fastframes._support.arguments import INT64_MAX

# Whole episodes have a stream of their own, so that they never cut into an environment's.
STREAM = INT64_MAX
_TERMINATED = control("terminated", np.bool_)


class Rows(NamedTuple):
    obs: Any
    reward: Any
    next_obs: Any
    terminated: Any
    truncated: Any
    ends_lack_next_obs: bool


def as_rows(obs: Any, action: Any, reward: Any, terminated: Any, extras: Any) -> Rows:
    rewards = numeric_array("reward", reward)
    if rewards.ndim == 0:
        raise ValueError("reward must have a value for each step, such as numpy.zeros(len(action))")
    steps = batch_length("reward", rewards)
    if steps == 0:
        raise ValueError("an episode must have at least one step, but reward is empty")

    parts = {"obs": obs, "action": action, "extras": extras}
    for name, value in parts.items():
        if isinstance(reward, tuple) and isinstance(value, tuple):
            raise ValueError(
                f"{name} is a tuple, which would be read as the parts of each step and not as "
                "rows. Give lists or arrays, as `map(list, zip(*steps))` does"
            )
        if isinstance(value, list) and value and isinstance(value[0], Mapping):
            raise TypeError(f"{name} is a list of dicts: give a dict of arrays with a row a step")

    def whole(path: trees.Path, value: Any) -> Any:
        name = trees.label("obs", path)
        if isinstance(value, str):
            return np.full(steps + 1, value, object)
        array = np.asarray(value, object) if is_text(value) else numeric_array(name, value)
        count = batch_length(name, array)
        if count not in (steps, steps + 1):
            raise ValueError(
                f"{name} has {count} rows, but an episode with {steps} rewards has {steps + 1} "
                f"observations, or {steps} without the last"
            )
        counts[name] = count
        return array

    counts: dict[str, int] = {}
    observations = trees.convert("obs", obs, whole)
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise ValueError(f"the parts of obs must have as many rows each, but {found}")

    if (nbytes := sum(a[:1].nbytes for a in trees.leaves(observations))) > MAX_OBSERVATION_BYTES:
        raise ValueError(f"obs: {nbytes:,} bytes a step, but the limit is {SIZE_LIMIT}")

    def after(_: trees.Path, array: Any) -> Any:
        return array[1:] if len(array) > steps else np.concatenate([array[1:], array[-1:]])

    is_last = np.arange(steps) == steps - 1
    flags = numeric_array("terminated", terminated)
    flags = _TERMINATED.convert(flags, (steps,)) if flags.ndim else _TERMINATED.convert(flags, ())
    if flags.ndim and flags[:-1].any():
        raise ValueError(f"terminated is true at step {flags.argmax()}, before the episode's last")
    is_terminal = is_last & flags
    return Rows(
        obs=trees.convert("obs", observations, lambda _, array: array[:steps]),
        reward=rewards,
        next_obs=trees.convert("obs", observations, after),
        terminated=is_terminal,
        truncated=is_last & ~is_terminal,
        ends_lack_next_obs=steps in counts.values(),
    )
