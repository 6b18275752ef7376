"""What is too large to convert. It is refused before memory or time goes into it."""

from fastframes._limits import MAX_OBSERVATION_BYTES, SIZE_LIMIT
from fastframes._replay import _core


def check_row(nbytes: int, what: str = "it has") -> None:
    if nbytes > MAX_OBSERVATION_BYTES:
        raise ValueError(f"{what} {nbytes:,} bytes a step, but the limit is {SIZE_LIMIT}")


def check_steps(steps: int) -> None:
    if steps > _core.MAX_HELD:
        raise ValueError(f"it has {steps:,} steps, but a file holds at most {_core.MAX_HELD:,}")
