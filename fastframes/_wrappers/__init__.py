"""Environment wrappers for gym and Gymnasium. Importing them imports neither library."""

from fastframes._wrappers.frame_stack import FrameStack
from fastframes._wrappers.record_transitions import RecordTransitions
from fastframes._wrappers.vector_frame_stack import VectorFrameStack

__all__ = ["FrameStack", "RecordTransitions", "VectorFrameStack"]
