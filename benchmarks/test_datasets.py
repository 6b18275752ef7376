"""Recorded datasets on disk: random samples, opening, sharing, and converting."""

import resource
import shutil
import tempfile
from functools import partial
from mmap import MADV_RANDOM
from pathlib import Path
from time import perf_counter

import h5py
import numpy as np
import psutil
import pytest

import fastframes
from fastframes._convert.conversion import read_only
from fastframes._replay.stores.streaming import writing

from . import dataset_formats as formats
from .machine import CPUS, baseline, resident
from .timing import OURS, race
from .workers import each, started

pytestmark = pytest.mark.raced

EPISODES = 60  # 1.5 GB raw
_VIDEO, _MEMMAP, _RANDOM = "MP4, LeRobot's settings (lossy)", "numpy.memmap", "memmap, MADV_RANDOM"
_IN_MEMORY, _ALL_CORES = "the same buffer in RAM", "ours on every core"
_LOSSLESS = {
    "HDF5 gzip": formats.Hdf5,
    "HDF5 LZF": partial(formats.Hdf5, compression="lzf"),
    "Zarr, Blosc lz4": formats.Zarr,
    "Zarr, Blosc zstd": partial(formats.Zarr, codec="zstd"),
    "PNG files": formats.Png,
}
_FORMATS = {OURS: formats.Ours, _MEMMAP: formats.Memmap, _VIDEO: formats.Video, **_LOSSLESS}


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(prefix="fastframes-bench-") as name:
        yield Path(name)


@pytest.fixture(scope="module")
def written():
    """What makes a reader of each format, and its bytes a step."""
    with tempfile.TemporaryDirectory(prefix="fastframes-bench-") as root:
        folders = {name: Path(root, str(i)) for i, name in enumerate(_FORMATS)}
        makers = {name: partial(make, folders[name], EPISODES) for name, make in _FORMATS.items()}
        with started(makers) as workers:
            sizes = each(workers, "fill")
        yield makers, sizes


def test_size(written, add_row):
    sizes = dict(written[1])
    lossy = {_VIDEO: sizes.pop(_VIDEO)}
    add_row("Datasets: disk, for a step of two cameras", "B", sizes.pop(OURS), sizes, asides=lossy)


def test_warm(benchmark, written, add_row):
    makers = written[0] | {
        _IN_MEMORY: partial(written[0][OURS], in_memory=True),
        _ALL_CORES: partial(written[0][OURS], threads=len(CPUS)),
    }
    with started(makers) as workers:
        for method in "fill", "warm_up", "check":
            each(workers, method)
        entries = {name: partial(worker, "warm_round") for name, worker in workers.items()}
        ours, others = race(benchmark, entries, rounds=15)
    rates = {name: 1e6 / time for name, time in others.items()}

    def add(against, names, **target):
        peers = {name: rates[name] for name in names}
        measure = f"Datasets, warm: against {against}"
        add_row(measure, "samples/s", 1e6 / ours, peers, higher_is_better=True, **target)

    add("video", [_VIDEO], ratio=30)
    add("lossless formats", _LOSSLESS, ratio=5)
    add("raw arrays", [_MEMMAP], ratio=0.9, asides={_ALL_CORES: rates[_ALL_CORES]})
    add("RAM", [_IN_MEMORY], within=1.1)


def test_cold(benchmark, written, add_row):
    makers = {name: written[0][name] for name in (OURS, _MEMMAP)}
    with started(makers | {_RANDOM: partial(makers[_MEMMAP], advice=MADV_RANDOM)}) as workers:
        entries = {name: partial(worker, "cold") for name, worker in workers.items()}
        # What one process has mapped, another cannot drop from memory.
        entries = {n: partial(_then_close, timer, workers[n]) for n, timer in entries.items()}
        ours, others = race(benchmark, entries)
    rates = {name: 1e6 / time for name, time in others.items()}
    add_row("Datasets, cold", "samples/s", 1e6 / ours, rates, ratio=1, higher_is_better=True)


def _then_close(timer, worker):
    time = timer()
    worker("close")
    return time


class Large:
    def __init__(self, path: Path):
        self.path = path

    def write(self) -> None:
        with writing(self.path) as buffer:
            while buffer.nbytes < 10**10:
                formats.add_episodes(buffer, 10)

    def opening(self) -> float:
        start = perf_counter()
        dataset = fastframes.Dataset.open(self.path)
        time = perf_counter() - start
        assert len(dataset) > 10**5
        return time

    def reading(self) -> float:
        start, block = perf_counter(), bytearray(1 << 20)
        with self.path.open("rb", buffering=0) as file:
            while file.readinto(block):
                pass
        return perf_counter() - start

    def own_memory(self) -> int:
        before = baseline()
        self.batches = fastframes.Dataset.open(self.path).batches(
            formats.BATCH, fields=["obs"], offsets={"action": range(formats.CHUNK)}
        )
        for _ in range(50):
            next(self.batches)
        return resident() - before


def test_ten_gigabytes(benchmark, folder, add_row):
    path = folder / "large.ffrb"
    with started(dict.fromkeys(map(str, range(8)), Large), path) as workers:
        first = workers["0"]
        first("write")
        entries = {OURS: partial(first, "opening"), "reading it": partial(first, "reading")}
        opening, reading = race(benchmark, entries, rounds=3)
        most = max(each(workers, "own_memory").values())
    add_row("Datasets: opening 10 GB", "us", opening, reading, ratio=100)
    whole = {"the file": path.stat().st_size}
    add_row("Datasets: what each of eight processes adds", "B", most, whole, ratio=50)


class Confined:
    """A process that may allocate only so much. The kernel's cache of files is not counted."""

    ALLOWED = 128 << 20

    def hold(self, folder: Path) -> float:
        """Check every sample of a spilled buffer and of its file, and return their size."""
        truth = formats.episode()
        limit = psutil.Process().memory_info().data + self.ALLOWED
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        buffer = fastframes.ReplayBuffer(10**6, spill=folder, threads=1)
        while buffer.nbytes < 5 * self.ALLOWED:
            formats.add_episodes(buffer, 1)
        buffer.save(folder / "data")
        for source in buffer, fastframes.Dataset.open(folder / "data", threads=1):
            for batch in source.batches(32, epochs=1, fields=["obs"]):
                for name, frames in truth.items():
                    assert np.array_equal(batch.obs[name], frames[batch.ids % formats.EPISODE])
        return buffer.nbytes / self.ALLOWED


def test_larger_than_memory(folder, add_row):
    with started({OURS: Confined}) as workers:
        times = workers[OURS]("hold", folder)
    measure = "Datasets and spill: content over the memory allowed, all exact"
    add_row(measure, "x", times, limit=5, higher_is_better=True)


def _robomimic(folder: Path) -> Path:
    with h5py.File(folder / "demos.hdf5", "w") as file:
        demo = file.create_group("data/demo_0")
        demo["actions"], demo["rewards"] = formats.ACTIONS, np.zeros(formats.EPISODE)
        demo["dones"] = np.zeros(formats.EPISODE, int)
        for name, frames in formats.episode().items():
            demo.create_dataset(f"obs/{name}", data=frames, compression="gzip")
        for number in range(1, 24):
            file.copy(demo, f"data/demo_{number}")
    return folder / "demos.hdf5"


def _copied(first: Path, count: int) -> Path:
    for number in range(1, count):
        shutil.copy(first, first.with_stem(str(number)))
    return first.parent


def _npz(folder: Path) -> Path:
    ones = np.ones((formats.EPISODE - 1, 1), np.float32)
    columns = {"action": formats.ACTIONS[1:], "reward": ones, "discount": ones}
    np.savez_compressed(folder / "0.npz", observation=formats.episode()["top"], **columns)
    return _copied(folder / "0.npz", 48)


def _videos(folder: Path) -> Path:
    formats.write_video(folder / "0.mp4", formats.episode()["top"], "libx264", {"crf": "18"})
    return _copied(folder / "0.mp4", 96)


_SOURCES = {"robomimic": _robomimic, ".npz": _npz, "H.264": _videos}


@pytest.mark.parametrize("kind", _SOURCES)
def test_converting(benchmark, kind, folder, add_row):
    def timed(call, *arguments):
        start = perf_counter()
        call(*arguments)
        return perf_counter() - start

    (folder / "source").mkdir()
    source = _SOURCES[kind](folder / "source")
    converting = partial(timed, fastframes.convert, source, folder / "out.ffrb")
    entries = {OURS: converting, "only reading": partial(timed, read_only, source)}
    ours, reading = race(benchmark, entries, rounds=3)
    target = {"within": 1.3, "never_worse": True, "least": 1 / 1.3, "cases": len(_SOURCES)}
    add_row("Converting", "us", ours, reading, case=kind, **target)
