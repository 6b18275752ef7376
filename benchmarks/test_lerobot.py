"""LeRobot's loader with our cache and without it, and what a video's planes save."""

from functools import partial
from statistics import median

import numpy as np
import pytest

from fastframes import ReplayBuffer, Transform

from . import recordings, robot
from .test_datasets import folder  # noqa: F401 (a fixture)
from .timing import OURS, Operation, Subject, race
from .workers import each, started, timers

pytestmark = pytest.mark.raced

_STEPS = 150
_NAMES = {
    OURS: OURS,
    "torchcodec": "LeRobot",
    "pyav": "LeRobot with PyAV",
    "lance": "LeRobot on Lance",
}


@pytest.mark.parametrize(("size", "episodes"), [((192, 320), 5), ((480, 640), 2)])
def test_loader(folder, add_row, size, episodes):  # noqa: F811
    (folder / "frames").mkdir()
    for name, frames in robot.cameras(["bikes", "bunny"], size, _STEPS).items():
        np.save(folder / "frames" / name, frames)
    options = {"streaming_encoding": True, "encoder_queue_maxsize": _STEPS, "is_paced": False}
    robot.in_lerobot("record", folder, root="videos", episodes=episodes, **options)
    runs = robot.in_lerobot("load", folder, root="videos")

    def add(measure, unit, key, figure, **target):
        values = {_NAMES[name]: figure(run[key]) for name, run in runs.items() if key in run}
        name, ours = f"LeRobot, {size[0]}x{size[1]}: {measure}", values.pop(OURS)
        add_row(name, unit, ours, values)
        if target:
            add_row(
                f"{name}, against its own", unit, ours, {"LeRobot": values["LeRobot"]}, **target
            )

    def microseconds(rounds):
        return 1e6 * median(rounds)

    add("CPU time, with a worker", "us", "1 workers", microseconds, ratio=10)
    add("CPU time, without workers", "us", "0 workers", microseconds, ratio=10)
    add("time, cold", "us", "cold", microseconds)
    add("disk for a step", "B", "bytes", lambda total: total / (episodes * _STEPS))
    add("building, for a step", "us", "build", lambda total: 1e6 * total / (episodes * _STEPS))


class Clip(Subject):
    def __init__(self, name: str, is_swapped: bool):
        frames = recordings.clip(name, shrinks=False).frames[:100]
        # With red and blue swapped, frames have no planes. As RGB they take the same bytes.
        self.frames = np.ascontiguousarray(frames[..., :: -1 if is_swapped else 1])
        self.buffer = ReplayBuffer(10**6, threads=1)

    def fill(self) -> float:
        zeros = np.zeros(len(self.frames) - 1)
        while len(self.buffer) * self.frames[0].nbytes < 500e6:
            self.buffer.add_episode(self.frames, zeros, zeros, True)
        assert np.array_equal(self.buffer.get(range(len(zeros))).obs, self.frames[:-1])
        return self.buffer.nbytes / len(self.buffer)

    def sampling(self, transform) -> Operation:
        return Operation(partial(self.buffer.sample, 32, transform=transform))


@pytest.mark.parametrize("clip", recordings.CLIPS)
def test_video_planes(benchmark, add_row, clip):
    add = partial(add_row, case=clip, cases=len(recordings.CLIPS))
    makers = {OURS: partial(Clip, clip, False), "as RGB": partial(Clip, clip, True)}
    with started(makers) as workers:
        sizes = each(workers, "fill")
        add("Video planes: stored bytes", "B", sizes.pop(OURS), sizes, ratio=1.3)
        floats = timers(
            workers, "sampling", Transform(shift=4, channels_first=True, dtype="float32")
        )
        entries = timers(workers, "sampling", None) | {f"{k}, floats": v for k, v in floats.items()}
        ours, others = race(benchmark, entries)
    add("Video planes: sample(32)", "us", ours, {"as RGB": others["as RGB"]}, ratio=1)
    ours, peer = others[f"{OURS}, floats"], {"as RGB": others["as RGB, floats"]}
    add("Video planes: sample(32) as shifted floats", "us", ours, peer, ratio=1)
