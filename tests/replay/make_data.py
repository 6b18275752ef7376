"""`python -m tests.replay.make_data` writes the kept file and pickle of the current format.

A released format's files are never written again: raise `VERSION` and keep the old ones.
"""

import hashlib
import pickle
from pathlib import Path

import numpy as np

from fastframes import PrioritizedReplayBuffer

VERSION = 1
FOLDER = Path(__file__).parent / "data"
FILE, PICKLE = (FOLDER / f"buffer-v{VERSION}{suffix}" for suffix in (".ffr", ".pickle"))
OPTIONS = {"capacity": 70, "n_step": 2, "gamma": 0.5, "alpha": 1.0, "seed": 0, "threads": 1}


def frame(number):
    """Mostly small changes, but also a flash and noise, so that each kind of record is there."""
    pixels = np.full(160, number // 13, np.uint8)
    pixels[number % 160] = 255
    if number % 17 == 0:
        pixels[:] = list(hashlib.shake_128(str(number).encode()).digest(160))
    return pixels.reshape(10, 16)


def observation(number):
    frames = [frame(number + i) for i in range(3)]
    return {"first": np.stack(frames), "rest": (np.stack(frames[1:], -1), np.float32(number))}


def steps(start=0, stop=80):
    """Arguments of `add`. They use no random generator, whose output could change."""
    for id in range(start, stop):
        stream, time = (id % 2) * 7, id // 2
        number = 100 * stream + time + 50 * (time > 30)  # with a jump
        yield {
            "obs": observation(number),
            "action": id % 6,
            "reward": id % 3,
            "next_obs": observation(number + 1),
            "terminated": id == 41,
            "truncated": id == 24,
            "stream": stream,
            "extras": {"value": np.float32([id, -id])},
            "priority": float(id % 4),
        }


def make():
    buffer = PrioritizedReplayBuffer(**OPTIONS)
    for step in steps():
        buffer.add(**step)
    return buffer


if __name__ == "__main__":
    make().save(FILE)
    PICKLE.write_bytes(pickle.dumps(make(), protocol=4))
