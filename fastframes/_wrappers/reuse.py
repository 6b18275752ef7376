"""Final observations of environments that write every observation into one array.

Whatever resets in the ending step keeps the final observation by reference, so the reset overwrites
it. That can be prevented where the environment is at hand, and otherwise only noticed.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastframes._frames import LazyFrames
from fastframes._wrappers.arrays import same_values

_DECLARATION = "copies_observations"


def protect_finals(envs: Iterable[Any]) -> None:
    """Make each environment's ending steps return a copy of the observation.

    Only `step` is replaced. A wrapper would come between their owner and their other attributes.
    """
    for env in envs:
        if not isinstance(env.step, _StepThatCopies):
            env.step = _StepThatCopies(env.step)


class _StepThatCopies:
    def __init__(self, step: Callable[..., Any]) -> None:
        self._step = step

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self._step(*args, **kwargs)
        return (copy.deepcopy(result[0]), *result[1:]) if result[2] or result[-2] else result


class End(NamedTuple):
    """The fields of three observations: before an ending step, after it, and after the reset."""

    before: Sequence[Any]
    final: Sequence[Any]
    first: Sequence[Any]


class ReuseCheck:
    """Refuses final observations that a reset may have overwritten.

    An overwritten field equals the next episode's first at every end, so one end at which they
    differ clears it for good. A field that the ending step left as it was is a still screen.

    Attributes:
        doubted: The fields that are not cleared yet.
    """

    def __init__(self, labels: Sequence[str], layers: Sequence[Any], is_safe: bool) -> None:
        self._labels, self._name = labels, type(layers[-1]).__name__
        listed = (getattr(layer, "metadata", None) or {} for layer in layers)
        is_safe = is_safe or any(metadata.get(_DECLARATION) for metadata in listed)
        self.doubted = [] if is_safe else list(range(len(labels)))

    def clear_by(self, ends: Sequence[End]) -> None:
        self.doubted = [
            i for i in self.doubted if all(_may_be(end.final[i], end.first[i]) for end in ends)
        ]

    def require_whole(self, ends: Sequence[End]) -> None:
        self.clear_by(ends)
        for i in self.doubted:
            if not all(_may_be(end.final[i], end.before[i]) for end in ends):
                raise ValueError(
                    f"the final observation{self._labels[i]} of an episode equals the next one's "
                    "first, as when an environment reuses its array and the reset overwrites it. "
                    "Make the environment return copies. If it does already, set "
                    f"{self._name}'s metadata[{_DECLARATION!r}] to True before you wrap it"
                )


def _may_be(final: Any, shown: Any) -> bool:
    """Say whether `final` can be written to, and has the values of `shown`."""
    is_fixed = isinstance(final, int | float | np.generic | LazyFrames)
    return not is_fixed and same_values(final, shown)
