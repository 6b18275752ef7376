"""What the first `is_first` flags of a `StepBuffer`'s streams say about how they were named."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes._replay.schema.slots import numeric_array


class Starts:
    """Call `check` before each add, and `note` once it is stored."""

    def __init__(self, streams: Iterable[int] = ()) -> None:
        """`streams` are those that have steps already."""
        names = set(streams)
        self._begun = 0  # The streams below this have all begun.
        self._begin(names)
        self._is_empty = not names
        self._opener: int | None = None  # the stream of the only step so far, if that has is_first

    def has_begun(self, stream: int) -> bool:
        """Whether one more step of this stream needs no check and no note."""
        is_known = type(stream) is int and stream != self._begun
        return is_known and not self._is_empty and self._opener is None

    def check(
        self, steps: Mapping[Any, Any], streams: NDArray[np.int64], kept: Any, are_named: bool
    ) -> None:
        if not are_named and len(streams) > max(self._begun, 1):
            self._refuse_a_run(_flags(steps, "is_first")[kept], streams[kept])
        if self._is_empty or self._opener is not None:
            first, second, *_ = *self._openers(steps, streams, kept), None, None
            if first is not None and first == second:
                raise ValueError(
                    f"the first two steps of stream {first} both have is_first, as if they came "
                    "from two environments. Give each environment its own stream=, or leave out "
                    "a reset that no step followed"
                )

    def note(self, steps: Mapping[Any, Any], streams: NDArray[np.int64], kept: Any) -> None:
        if self._is_empty or self._opener is not None:
            openers = self._openers(steps, streams, kept)
            self._opener = openers[0] if len(openers) == 1 else None
            self._is_empty = not openers
        if self._begun in (names := streams.tolist()):
            self._begin(set(names))

    def _begin(self, streams: set[int]) -> None:
        while self._begun in streams:
            self._begun += 1

    def _refuse_a_run(self, is_first: NDArray[np.bool_], streams: NDArray[np.int64]) -> None:
        """New environments start with a reset, unless all are under way, or one joins late."""
        is_midway = (streams >= self._begun) & ~is_first
        if is_midway.sum() > (0 if is_first.any() else 1) and not is_midway.all():
            raise ValueError(
                f"row {streams[is_midway][0]} would start a new environment without is_first, as "
                "in a run of steps, but add_batch takes row i as a step of environment i. Pass "
                "streams=0 for a run, or streams=range(rows) if the rows are separate environments"
            )

    def _openers(
        self, steps: Mapping[Any, Any], streams: NDArray[np.int64], kept: Any
    ) -> list[int | None]:
        """For the buffer's first steps: the stream of each that opens an episode, or else None."""
        opens = _flags(steps, "is_first")
        if "is_last" in steps and np.shape(steps["is_last"]) == np.shape(steps["is_first"]):
            opens = opens & ~_flags(steps, "is_last")
        pairs = zip(streams[kept][:2].tolist(), opens[kept][:2], strict=True)
        earlier = [] if self._opener is None else [self._opener]
        return [*earlier, *(stream if flag else None for stream, flag in pairs)]


def _flags(steps: Mapping[Any, Any], key: str) -> NDArray[np.bool_]:
    return np.asarray(numeric_array(f"step[{key!r}]", steps[key]).reshape(-1) != 0)
