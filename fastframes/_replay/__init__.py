"""Replay buffers: the typed Python around the native core."""

from fastframes._replay.batch import Batch
from fastframes._replay.buffer import ReplayBuffer
from fastframes._replay.dataset import Dataset
from fastframes._replay.prioritized import PrioritizedReplayBuffer
from fastframes._replay.registration import register_batch
from fastframes._replay.steps import StepBuffer
from fastframes._replay.writer import TransitionWriter

__all__ = [
    "Batch",
    "Dataset",
    "PrioritizedReplayBuffer",
    "ReplayBuffer",
    "StepBuffer",
    "TransitionWriter",
]

register_batch()
