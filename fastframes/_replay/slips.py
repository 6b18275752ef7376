"""Calls that are legal, but almost surely slips. Each kind is told once, with its cure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes._replay.slots import Slot, numeric_array
from fastframes._warnings import warn

# By their bits in `Slips::Kind` of csrc/core/replay/slips.hpp.
_FOUND_BY_THE_CORE = {
    1: "obs and next_obs have been the same array, or equal, step after step, so the stored "
    "transitions lead nowhere. If the environment reuses its array, copy obs before each step. "
    "next_obs must be the observation that came after the action",
    2: "the buffer drops steps before their streams have n_step of them, so returns are shorter "
    "than n_step. Raise capacity or max_bytes until it holds many steps of each stream",
    4: "step after step has an obs that is not the next_obs before it, with no end flag between, "
    "so each is an episode of its own, and returns, offsets and sequences stop at once. Give each "
    "environment its own stream=, and check that obs moves on to next_obs",
}
_PAIRS_COMPARED = 32


def warn_of(kinds: int) -> None:
    for bit, message in _FOUND_BY_THE_CORE.items():
        if kinds & bit:
            warn(message)


def check_reward(reward: Slot) -> None:
    if reward.shape and reward.nbytes == reward.dtype.itemsize:
        warn(
            f"each reward has shape {reward.shape}, so `batch.reward + batch.discount * values` "
            "will broadcast to a square. Give one number for each step, as `reward[..., 0]` does"
        )


class StreamsCheck:
    """Warns if rows that `add_batch` takes as separate streams look like one trajectory.

    A vector environment gives the same number of rows each time, so a count that has passed is not
    looked at again.
    """

    def __init__(self) -> None:
        self.trusted_count = 0
        self._looks_left = 64

    def look(self, observations: Sequence[Any], ends: Sequence[Any], count: int) -> None:
        """`observations` are the arrays of `obs`, and then those of `next_obs`."""
        self._looks_left -= 1
        half = len(observations) // 2
        verdict = self._looks_left > 0 and _is_trajectory(
            observations[:half], observations[half:], ends, count
        )
        if verdict is False:
            self.trusted_count = count
        elif verdict:
            self._looks_left = 0
            warn(
                "each row's next_obs is the next row's obs, as in a trajectory, but add_batch "
                "takes row i as a step of environment i. Pass streams=0 for a trajectory. If the "
                f"rows are separate environments, streams=range({count}) says so"
            )


class StartCheck:
    """Warns if a `StepBuffer`'s first `is_first` flags suggest that its streams are mixed up."""

    def __init__(self, is_needed: bool) -> None:
        self._looks_left = 2 if is_needed else 0
        self._starts: list[int] = []

    def look(self, is_first: Any, streams: NDArray[np.int64], has_streams: bool) -> None:
        if not self._looks_left:
            return
        self._looks_left -= 1
        flags = numeric_array("is_first", is_first).reshape(-1) != 0
        if not has_streams and not self._starts and flags[:2].tolist() == [True, False]:
            self._looks_left = 0
            warn(
                "is_first is true for the first row and false for the next, as in a run of steps, "
                "but add_batch takes row i as a step of environment i. Pass streams=0 for a run"
            )
        for stream, flag in zip(streams[:2].tolist(), flags[:2], strict=True):
            if flag and self._starts == [stream]:
                warn(
                    "the first two steps of a stream both have is_first, as if they came from two "
                    "environments. Give each environment its own stream="
                )
            self._starts.append(stream if flag else -1)


def holds_steps(schema: Any) -> bool:
    """Whether a buffer with this schema is the inside of a `StepBuffer`."""
    return schema.reward.shape == (0,) and type(schema.extras) is dict


def _is_trajectory(
    obs: Sequence[Any], next_obs: Sequence[Any], ends: Sequence[Any], count: int
) -> bool | None:
    """None if the first rows show nothing, as on a still screen."""
    rows = min(count, _PAIRS_COMPARED + 1)

    def first_rows(arrays: Sequence[Any]) -> list[list[bytes]]:
        return [[numeric_array("obs", array[i]).tobytes() for array in arrays] for i in range(rows)]

    try:
        before, after = first_rows(obs), first_rows(next_obs)
        ended = np.zeros(count, bool)
        for flags in ends:
            if flags is not None:
                ended |= numeric_array("a flag", flags).reshape(-1) != 0
    except (TypeError, ValueError, LookupError):  # The add will say what is wrong.
        return None
    chained = [
        after[i] == before[i + 1] for i in range(rows - 1) if not ended[i] and before[i] != after[i]
    ]
    if not all(chained):
        return False
    # Small observations, such as a cell's number, often match by chance.
    return len(chained) >= (1 if sum(map(len, before[0])) >= 16 else 4) or None
