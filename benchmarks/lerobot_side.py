"""Run by LeRobot's own Python, in a folder whose `frames/` has an `.npy` file for each camera."""

import json
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter, process_time, sleep

import numpy as np
import psutil
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot_lancedb import LanceDBDataset
from torch.utils.data import DataLoader

from fastframes.compat.lerobot import LeRobotDataset as Ours

FPS, JOINTS = 30, 14
_BATCH = 32
_FOLDERS = {"ours": "cache", "lance": "lance"}


def _size(folder) -> int:
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def record(root: str, episodes: int, is_paced: bool, **options) -> dict:
    """Seconds for each frame and between episodes, and bytes for each step."""
    cameras = {f"observation.images.{p.stem}": np.load(p) for p in sorted(Path("frames").iterdir())}
    features = {
        key: {"dtype": "video", "shape": frames.shape[1:], "names": ["height", "width", "channels"]}
        | ({"info": {"is_depth_map": True}} if frames.dtype == np.uint16 else {})
        for key, frames in cameras.items()
    }
    numbers = ("observation.state", "action")
    features |= {key: {"dtype": "float32", "shape": (JOINTS,), "names": None} for key in numbers}
    dataset = LeRobotDataset.create("benchmark/robot", FPS, features, root=root, **options)
    rng, adds, waits = np.random.default_rng(0), [], []
    for _ in range(episodes):
        for pictures in zip(*cameras.values(), strict=True):
            frame = dict(zip(cameras, pictures, strict=True)) | {"task": "fold the towel"}
            frame |= {key: rng.random(JOINTS, np.float32) for key in numbers}
            start = perf_counter()
            dataset.add_frame(frame)
            adds.append(perf_counter() - start)
            sleep(max(0, 1 / FPS - adds[-1]) * is_paced)
        start = perf_counter()
        dataset.save_episode()
        waits.append(perf_counter() - start)
    dataset.finalize()
    return {"adds": adds, "waits": waits, "bytes": _size(root) / len(adds)}


def _cpu_seconds() -> float:
    own = psutil.Process()
    return process_time() + sum(sum(child.cpu_times()[:2]) for child in own.children())


def _forget(folder: str) -> None:
    os.sync()
    for path in Path(folder).rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _reader(name: str, root: str):
    """It reads what `lerobot-train` does for ACT, with 16 actions."""
    options = {"delta_timestamps": {"action": [i / FPS for i in range(16)]}, "return_uint8": True}
    if name == "lance":
        return LanceDBDataset(root=_FOLDERS[name], **options)
    if name == "ours":
        return Ours("benchmark/robot", root, cache_dir=_FOLDERS[name], **options)
    return LeRobotDataset("benchmark/robot", root, video_backend=name, **options)


def _loader(dataset, workers: int, batches: int = 4) -> DataLoader:
    context = {"multiprocessing_context": "spawn", "persistent_workers": True} if workers else {}
    order = np.random.default_rng(0).permutation(len(dataset))
    order = np.resize(order, batches * _BATCH)
    return DataLoader(dataset, _BATCH, sampler=order.tolist(), num_workers=workers, **context)


def _per_sample(loader: DataLoader, clock, least: float = 0) -> float:
    start, end, count = clock(), perf_counter() + least, 0
    while not count or perf_counter() < end:
        count += sum(len(batch["index"]) for batch in loader)
    return (clock() - start) / count


def load(root: str) -> dict:
    """For each reader: seconds to build, bytes, and seconds for a sample in each round."""
    torch.set_num_threads(1)
    figures = {name: {"bytes": _size(root)} for name in ("ours", "torchcodec", "pyav", "lance")}
    converting = [Path(sys.executable).with_name("lerobot-lance-convert"), "--root", root, "--out"]
    start = perf_counter()
    subprocess.run([*converting, _FOLDERS["lance"]], check=True, stdout=sys.stderr)
    figures["lance"] |= {"build": perf_counter() - start, "bytes": _size(_FOLDERS["lance"])}
    start = perf_counter()
    _reader("ours", root)
    figures["ours"] |= {"build": perf_counter() - start, "bytes": _size(_FOLDERS["ours"])}
    for name in figures:  # Before any process has their files mapped.
        _forget(_FOLDERS.get(name, root))
        figures[name]["cold"] = [_per_sample(_loader(_reader(name, root), 0), perf_counter)]
    truth = _reader("torchcodec", root)
    assert all(
        torch.equal(v, truth[40][k]) for k, v in _reader("ours", root)[40].items() if k != "task"
    )
    for workers in 0, 1:
        # PyAV is far slower than torchcodec, as its cold figure shows.
        batches = {"ours": 32, "torchcodec": 4, "lance": 4}  # Each round then takes about as long.
        loaders = {name: _loader(_reader(name, root), workers, n) for name, n in batches.items()}
        for loader in loaders.values():
            _per_sample(loader, perf_counter)
        for _ in range(3):
            for name, loader in loaders.items():
                figures[name].setdefault(f"{workers} workers", []).append(
                    _per_sample(loader, _cpu_seconds, 0.5)
                )
    return figures


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))), flush=True)
    for child in psutil.Process().children():
        child.kill()
    os._exit(0)  # LeRobot's libraries sometimes abort while the interpreter shuts down.
