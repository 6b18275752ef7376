"""The native core's limits, for the Python that checks them first."""

from fastframes._frames._core import MAX_OBSERVATION_BYTES, MAX_STACK, SIZE_LIMIT

__all__ = ["MAX_OBSERVATION_BYTES", "MAX_STACK", "SIZE_LIMIT"]
