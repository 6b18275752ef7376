"""Exact, compressed, fast frame stacks and replay for pixel-based reinforcement learning."""

from fastframes import _simd
from fastframes._frames import FrameDeque, LazyFrames, stack
from fastframes._replay import Batch, PrioritizedReplayBuffer, ReplayBuffer
from fastframes._wrappers import FrameStack, RecordTransitions, VectorFrameStack

__all__ = [
    "Batch",
    "FrameDeque",
    "FrameStack",
    "LazyFrames",
    "PrioritizedReplayBuffer",
    "RecordTransitions",
    "ReplayBuffer",
    "VectorFrameStack",
    "stack",
]

_simd.select_from_environment()
