"""Episodes that a `reset` has ended, and that a `DatasetWriter` would keep waiting."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


class Abandoned:
    """They are published when the next one takes its first step. Until then `discard` has them."""

    def __init__(self) -> None:
        self.streams: list[int] = []

    def publish(self, buffer: Any, current: ArrayLike) -> None:
        """`current` has the stream of each environment from now on."""
        if self.streams:
            if after_reset := getattr(buffer, "_after_reset", None):
                after_reset(self, self.streams, np.ravel(current).tolist())
            self.streams = []
