"""Exact, compressed, fast frame stacks and replay for pixel-based reinforcement learning."""

try:
    from fastframes import _simd
except ImportError as _error:
    if "_core" not in str(_error):
        raise
    raise ImportError(
        f"fastframes in {__path__[0]} has no usable compiled modules. If that is a checkout, run "
        "Python from another folder, or build them in place with `pip install -e .`"
    ) from _error
from fastframes._convert import convert
from fastframes._frames import FrameDeque, LazyFrames, stack
from fastframes._replay import (
    Batch,
    Dataset,
    DatasetWriter,
    Mix,
    PrioritizedReplayBuffer,
    ReplayBuffer,
    StepBuffer,
    Transform,
    TransitionWriter,
)
from fastframes._wrappers import FrameStack, RecordTransitions, VectorFrameStack

__version__ = "0.3.0"

__all__ = [
    "Batch",
    "Dataset",
    "DatasetWriter",
    "FrameDeque",
    "FrameStack",
    "LazyFrames",
    "Mix",
    "PrioritizedReplayBuffer",
    "RecordTransitions",
    "ReplayBuffer",
    "StepBuffer",
    "Transform",
    "TransitionWriter",
    "VectorFrameStack",
    "convert",
    "stack",
]

_simd.select_from_environment()
