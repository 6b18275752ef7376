"""Run by LeRobot's own Python, in a folder whose `frames/` has an `.npy` file for each camera."""

import json
import os
import sys
from pathlib import Path
from time import perf_counter, sleep

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

FPS, JOINTS = 30, 14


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


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))), flush=True)
    os._exit(0)  # LeRobot's libraries sometimes abort while the interpreter shuts down.
