"""Ways to keep recorded episodes on disk, and to read random samples of them.

A sample is one frame of each of two cameras, and the 16 actions from that step on. The peers keep
their actions in memory.
"""

import mmap
import os
import resource
from functools import cache
from pathlib import Path
from time import perf_counter

import av
import cv2
import h5py
import numpy as np
import zarr

import fastframes

from . import recordings
from .machine import pinned
from .timing import Operation, Subject

CAMERAS = {"top": "bikes", "wrist": "carphone"}
EPISODE, CHUNK, BATCH, FPS = 120, 16, 64, 30
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (EPISODE, 7)).astype(np.float32)


@cache
def episode() -> dict[str, np.ndarray]:
    """Every episode has these frames. No format looks that far back for equal ones."""
    return {name: recordings.clip(clip).frames[:EPISODE] for name, clip in CAMERAS.items()}


def add_episodes(buffer, count: int) -> None:
    for _ in range(count):
        buffer.add_episode(episode(), ACTIONS, np.zeros(EPISODE), False)


class Format(Subject):
    """A subclass gives `write`, `open`, and `frames` of one camera at some steps."""

    is_exact = True

    def __init__(self, folder: Path, episodes: int, **options):
        vars(self).update(options)
        self.folder, self.episodes, self.steps = folder, episodes, episodes * EPISODE
        self._rng = np.random.default_rng(0)

    def fill(self) -> float:
        """Write it, and return its bytes on disk for each step."""
        if not self.folder.exists():
            self.folder.mkdir()
            self.write()
        self.open()
        return sum(path.stat().st_size for path in self._files()) / self.steps

    def read(self, steps):
        ahead = np.minimum(steps[:, None] % EPISODE + np.arange(CHUNK), EPISODE - 1)
        return {name: self.frames(name, steps) for name in CAMERAS}, ACTIONS[ahead]

    def check(self) -> None:
        steps = self._rng.integers(self.steps, size=BATCH)
        frames, actions = self.read(steps)
        assert np.array_equal(actions[:, 0], ACTIONS[steps % EPISODE])
        for name, truth in episode().items():
            error = np.abs(frames[name].astype(int) - truth[steps % EPISODE]).mean()
            assert error == 0 if self.is_exact else error < 5

    def warm_up(self) -> None:
        """Read every step once or, if that would take minutes, every file."""
        for path in self._files():
            path.read_bytes()

    def sampling(self) -> Operation:
        return Operation(self.read, lambda: (self._rng.integers(self.steps, size=BATCH),), BATCH)

    def warm_round(self) -> float:
        """A round that needed no disk. A virtual machine may drop cached files at any moment."""
        for _ in range(10):
            before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
            seconds = self.round("sampling")
            if resource.getrusage(resource.RUSAGE_SELF).ru_inblock == before:
                return seconds
            self.warm_up()
        raise RuntimeError(f"the files in {self.folder} do not stay in memory")

    def cold(self) -> float:
        """Seconds a sample over the first few batches, with none of the files in memory."""
        self.close()
        os.sync()
        for path in self._files():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.open()
        with pinned(self.threads):
            start = perf_counter()
            for _ in range(4):
                self.read(self._rng.integers(self.steps, size=BATCH))
            return (perf_counter() - start) / (4 * BATCH)

    def close(self) -> None:
        self.source = None

    def _files(self):
        return [path for path in self.folder.rglob("*") if path.is_file()]


class Ours(Format):
    in_memory = False

    def write(self):
        buffer = fastframes.ReplayBuffer(self.steps)
        add_episodes(buffer, self.episodes)
        buffer.save(self.folder / "data.ffrb")

    def open(self):
        opener = fastframes.ReplayBuffer.load if self.in_memory else fastframes.Dataset.open
        self.source = opener(self.folder / "data.ffrb", threads=self.threads)

    def warm_up(self):
        for steps in np.arange(self.steps).reshape(-1, EPISODE):
            self.read(steps)

    def read(self, steps):
        batch = self.source.get(steps, fields=["obs"], offsets={"action": range(CHUNK)})
        return batch.obs, batch.action


class Memmap(Format):
    """Each batch is one `take` a camera, into memory that is used again."""

    advice = mmap.MADV_NORMAL

    def write(self):
        for name, frames in episode().items():
            np.save(self.folder / f"{name}.npy", np.tile(frames, (self.episodes, 1, 1, 1)))

    def open(self):
        self.source = {name: np.load(self.folder / f"{name}.npy", "r") for name in CAMERAS}
        for array in self.source.values():
            array.base.madvise(self.advice)
        self._out = {n: np.ones((BATCH, *f.shape[1:]), np.uint8) for n, f in episode().items()}

    def warm_up(self):
        for array in self.source.values():
            array.max()

    def frames(self, name, steps):
        return np.asarray(self.source[name]).take(steps, 0, self._out[name], "clip")


class Hdf5(Format):
    compression = "gzip"

    def write(self):
        with h5py.File(self.folder / "data.h5", "w") as file:
            for name, frames in episode().items():
                shape = frames.shape[1:]
                options = {"chunks": (1, *shape), "compression": self.compression}
                array = file.create_dataset(name, (self.steps, *shape), np.uint8, **options)
                array[:EPISODE] = frames
                for step in range(EPISODE, self.steps):
                    mask, chunk = array.id.read_direct_chunk((step % EPISODE, 0, 0, 0))
                    array.id.write_direct_chunk((step, 0, 0, 0), chunk, mask)

    def open(self):
        self.source = dict(h5py.File(self.folder / "data.h5", rdcc_nbytes=0))

    def frames(self, name, steps):
        return np.stack([self.source[name][step] for step in steps.tolist()])


class Zarr(Format):
    """A chunk for each frame, read with one call for a batch."""

    codec = "lz4"

    def write(self):
        for name, frames in episode().items():
            shape = frames.shape[1:]
            blosc = zarr.codecs.BloscCodec(
                cname=self.codec, clevel=5, shuffle="shuffle", typesize=3
            )
            options = {"chunks": (1, *shape), "dtype": np.uint8, "compressors": blosc}
            array = zarr.create_array(self.folder / name, shape=(self.steps, *shape), **options)
            array[:EPISODE] = frames
            chunks = self.folder / name / "c"
            for step in range(EPISODE, self.steps):
                (chunks / f"{step}/0/0").mkdir(parents=True)
                content = (chunks / f"{step % EPISODE}/0/0/0").read_bytes()
                (chunks / f"{step}/0/0/0").write_bytes(content)

    def open(self):
        self.source = {name: zarr.open_array(self.folder / name, mode="r") for name in CAMERAS}

    def frames(self, name, steps):
        return self.source[name].oindex[steps]


class Png(Format):
    def write(self):
        for name, frames in episode().items():
            encoded = [cv2.imencode(".png", frame)[1].tobytes() for frame in frames]
            for step in range(self.steps):
                (self.folder / f"{name}-{step}.png").write_bytes(encoded[step % EPISODE])

    def open(self):
        cv2.setNumThreads(1)

    def frames(self, name, steps):
        return np.stack([cv2.imread(f"{self.folder}/{name}-{step}.png") for step in steps])


def write_video(path: Path, frames, codec: str, options: dict[str, str]) -> None:
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, FPS, options)
        stream.height, stream.width, stream.pix_fmt = *frames[0].shape[:2], "yuv420p"
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())


class Video(Format):
    """LeRobot's settings: AV1 at CRF 30, with a key in every two frames. Files stay open."""

    is_exact = False

    def write(self):
        os.environ["SVT_LOG"] = "1"
        for name, frames in episode().items():
            first = self.folder / f"{name}-0.mp4"
            write_video(first, frames, "libsvtav1", {"g": "2", "crf": "30"})
            for number in range(1, self.episodes):
                (self.folder / f"{name}-{number}.mp4").write_bytes(first.read_bytes())

    def open(self):
        self.source = {path.stem: av.open(str(path)) for path in self._files()}
        for file in self.source.values():
            file.streams.video[0].thread_count = 1

    def frames(self, name, steps):
        return np.stack([self._seek(name, *divmod(step, EPISODE)) for step in steps.tolist()])

    def _seek(self, name, number, step):
        file = self.source[f"{name}-{number}"]
        stream = file.streams.video[0]
        time = round(step / FPS / stream.time_base)
        file.seek(time, stream=stream)
        return next(f for f in file.decode(stream) if f.pts >= time).to_ndarray(format="rgb24")
