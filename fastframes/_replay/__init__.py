"""Replay buffers: the typed Python around the native core."""

from fastframes._replay.batch.batch import Batch
from fastframes._replay.batch.registration import register_batch
from fastframes._replay.mixing.mix import Mix
from fastframes._replay.reading.transform import Transform
from fastframes._replay.steps.buffer import StepBuffer
from fastframes._replay.stores.buffer import ReplayBuffer
from fastframes._replay.stores.dataset import Dataset
from fastframes._replay.stores.dataset_writer import DatasetWriter
from fastframes._replay.stores.prioritized import PrioritizedReplayBuffer
from fastframes._replay.stores.writer import TransitionWriter

__all__ = [
    "Batch",
    "Dataset",
    "DatasetWriter",
    "Mix",
    "PrioritizedReplayBuffer",
    "ReplayBuffer",
    "StepBuffer",
    "Transform",
    "TransitionWriter",
]

register_batch()
