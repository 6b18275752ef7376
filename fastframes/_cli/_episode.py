"""Writing one episode as a video or a GIF."""

import itertools
import os
from typing import Any

from fastframes import Dataset
from fastframes._animation import encode_gif, write_h264
from fastframes._extras import require
from fastframes._support import atomic

DEFAULT_FPS = 15
_FASTEST = 1000


def _free_name(source: str, number: int) -> str:
    """A video's name in the current folder that no file has."""
    stem = os.path.splitext(os.path.basename(os.path.abspath(source)))[0]
    ends = itertools.chain([""], (f"-{count}" for count in itertools.count(2)))
    names = (f"{stem}-episode-{number}{end}.mp4" for end in ends)
    return next(name for name in names if not os.path.lexists(name))


def write_episode(
    dataset: Dataset, source: str, number: int, path: str | None, is_gif: bool, fps: float | None
) -> dict[str, Any]:
    require("PIL.Image", "gif" if is_gif else "video", "--episode")
    from fastframes._cli._montage import Montage

    episodes = dataset.episodes()
    if not -len(episodes) <= number < len(episodes):
        held = f"episodes 0 to {len(episodes) - 1}" if episodes else "none"
        raise ValueError(f"--episode is {number}, but there are {held}")
    ids, number = episodes[number], number % len(episodes)
    recorded = dataset.metadata.get("fps")
    is_rate = isinstance(recorded, int | float) and 1 / _FASTEST <= recorded <= _FASTEST
    rate: Any = fps or (recorded if is_rate else DEFAULT_FPS)
    path = path or _free_name(source, number)
    montage = Montage(dataset, ids, f"episode {number:,}")
    with atomic.replacing(path) as file:
        if is_gif:
            file.write(encode_gif(montage, rate))
        else:
            write_h264(file, iter(montage), rate)
    cameras = [camera.name for camera in montage.cameras]
    return {"path": path, "episode": number, "steps": len(ids), "cameras": cameras, "fps": rate}
