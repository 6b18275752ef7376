"""Stacks that share their frames."""

from fastframes._frames._core import stack
from fastframes._frames.lazy import FrameDeque, LazyFrames

__all__ = ["FrameDeque", "LazyFrames", "stack"]
