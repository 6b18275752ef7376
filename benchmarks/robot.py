"""A robot's cameras, made of real clips, and the way to LeRobot's own Python."""

import json
import os
import subprocess
from pathlib import Path

import cv2
import numpy as np

from . import recordings

FPS, JOINTS = 30, 14
_ROOT = Path(__file__).parents[1]
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled"}


def cameras(names, size, steps: int, noise: float = 2) -> dict[str, np.ndarray]:
    """Each clip at this height and width, forwards and back, with a sensor's noise."""
    cv2.setRNGSeed(0)
    made = {}
    for name in names:
        clip = recordings.clip(name, shrinks=False).frames
        order = np.resize([*range(len(clip)), *range(len(clip) - 2, 0, -1)], steps)
        made[name] = frames = np.empty((steps, *size, 3), np.uint8)
        grain = np.empty((size[0], size[1] * 3), np.int16)
        for frame, number in zip(frames, order, strict=True):
            clean = cv2.resize(clip[number], size[::-1], interpolation=cv2.INTER_AREA)
            frame[:] = (clean + cv2.randn(grain, 0, noise).reshape(clean.shape)).clip(0, 255)
    return made


def depth_of(frames: np.ndarray) -> np.ndarray:
    """Millimetres that follow the scene's shapes, with noise and with holes where it is dark."""
    rng, maps = np.random.default_rng(0), np.empty((*frames.shape[:3], 1), np.uint16)
    for depth, frame in zip(maps, frames, strict=True):
        smooth = cv2.blur(frame[..., 1].astype(np.float32), (15, 15))
        noisy = 400 + 6 * smooth + 3 * rng.standard_normal(smooth.shape, np.float32)
        depth[..., 0] = np.where(smooth < 20, 0, noisy)
    return maps


def in_lerobot(job: str, folder: Path, **arguments):
    """The result of a function of `lerobot_side.py`."""
    done = subprocess.run(
        [
            _ROOT / ".venv-lerobot/bin/python",
            "-m",
            "benchmarks.lerobot_side",
            job,
            json.dumps(arguments),
        ],
        cwd=folder,
        env=os.environ | _OFFLINE | {"HF_HOME": str(folder / "home"), "PYTHONPATH": str(_ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads(done.stdout.splitlines()[-1])
