"""Episodes that a `reset` has ended, and that a `DatasetWriter` would keep waiting."""

from typing import Any


class Abandoned:
    """They are published when the next one takes its first step. Until then `discard` has them."""

    def __init__(self) -> None:
        self.streams: list[int] = []

    def publish(self, buffer: Any) -> None:
        if self.streams:
            if publish := getattr(buffer, "_publish", None):
                publish(self.streams)
            self.streams = []
