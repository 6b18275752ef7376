"""What follows an episode's end in a single environment that nobody resets."""

import warnings
from typing import Any

from fastframes._wrappers.library import layers_of

_MODES = {"Autoreset": "NextStep", "AutoResetWrapper": "SameStep"}


def autoreset_mode(env: Any) -> str | None:
    """Return the mode of gym's or Gymnasium's autoreset wrapper, if `env` has one inside."""
    for layer in layers_of(env):
        for cls in type(layer).__mro__:
            if cls.__name__ in _MODES and cls.__module__.partition(".")[0] in ("gym", "gymnasium"):
                return _MODES[cls.__name__]
    return None


def warn_of_step_after_end(wrapper: str, outcome: str, stacklevel: int) -> None:
    warnings.warn(
        f"{wrapper}.step was called after an episode's end, and nothing says whether the "
        f"environment resets itself: {outcome}. Call reset after each end, or use "
        "gymnasium.wrappers.Autoreset",
        stacklevel=stacklevel + 1,
    )
