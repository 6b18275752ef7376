"""Episodes that follow from their numbers alone, so any reader can tell whether one is whole."""

import numpy as np

from fastframes import Dataset, DatasetWriter
from tests.support import assert_same


def length_of(number):
    return 2 + number * 7 % 5


def frames_of(number, side=40):
    rng = np.random.default_rng(number)
    return rng.integers(256, size=(length_of(number) + 1, side, side), dtype=np.uint8)


def steps_of(number, side=40):
    frames, count = frames_of(number, side), length_of(number)
    for i in range(count):
        yield {
            "obs": frames[i],
            "action": number,
            "reward": i,
            "next_obs": frames[i + 1],
            "terminated": i == count - 1,
            "extras": {"task": f"task {number}"},
        }


def record(writer, numbers, side=40):
    for number in numbers:
        for step in steps_of(number, side):
            writer.add(**step)


def write(path, numbers, side=40, **options):
    """Returns the file's size before each episode, and after the last."""
    with DatasetWriter(path, **options) as writer:
        sizes = [path.stat().st_size]
        for number in numbers:
            record(writer, [number], side)
            sizes.append(path.stat().st_size)
    return sizes


def numbers_in(source, ids=None):
    """The number of each episode, all of which must be whole."""
    dataset = source if hasattr(source, "episodes") else Dataset.open(source)
    found = []
    for episode in dataset.episodes():
        if ids is not None and episode[0] not in ids:
            continue
        batch = dataset.get(episode, n_step=1)
        number = int(batch.action[0])
        frames = frames_of(number, batch.obs.shape[-1])
        assert_same(batch.obs, frames[:-1])
        assert_same(batch.next_obs, frames[1:])
        assert batch.terminated[-1]
        assert set(batch.extras["task"]) == {f"task {number}"}
        found.append(number)
    return found
