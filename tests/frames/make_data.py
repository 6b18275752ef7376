"""`python -m tests.frames.make_data` writes the kept pickle of the current format.

A released format's file is never written again: raise `VERSION` and keep the old one.
"""

import pickle
from pathlib import Path

import numpy as np

from fastframes import FrameDeque, LazyFrames
from tests.frames.helpers import numbered, slide

VERSION = 1
FOLDER = Path(__file__).parent / "data"
FRAMES = np.stack([numbered(number) for number in range(6)])

if __name__ == "__main__":
    deque = FrameDeque(3)
    for frame in FRAMES:
        deque.append(frame)
    by_hand = LazyFrames(np.array([[0.5, -0.0], [np.inf, 3]], np.float32))
    content = pickle.dumps((slide(FRAMES), by_hand, deque), protocol=4)
    (FOLDER / f"frames-v{VERSION}.pickle").write_bytes(content)
