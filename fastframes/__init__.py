"""Exact, compressed, fast frame stacks and replay for pixel-based reinforcement learning."""

from fastframes._frames import FrameDeque, LazyFrames, stack
from fastframes._wrappers import FrameStack

__all__ = ["FrameDeque", "FrameStack", "LazyFrames", "stack"]
