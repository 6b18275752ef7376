"""What `fastframes measure` fills a buffer from: an environment, a video or a .npy file."""

import collections
import itertools
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes import FrameStack
from fastframes._convert import videos
from fastframes._extras import require

# The arguments of `ReplayBuffer.add`, one step at a time.
Steps = Generator[tuple[Any, ...], None, None]


def names_a_file(source: str) -> bool:
    """Ids have no extension, and a colon only where they name a module."""
    return Path(source).suffix[1:].isalnum() and (":" not in source or os.path.exists(source))


def play(env_id: str, *, raw: bool, stack: int, seed: int) -> Steps:
    """Random play, without end."""
    with _make_env(env_id, raw=raw) as plain:
        env = FrameStack(plain, stack)
        env.action_space.seed(seed)
        obs, _ = env.reset(seed=seed)
        while True:
            action = env.action_space.sample()
            next_obs, reward, terminated, truncated, _ = env.step(action)
            yield obs, action, reward, next_obs, terminated, truncated
            obs = env.reset()[0] if terminated or truncated else next_obs


def _make_env(env_id: str, *, raw: bool) -> Any:
    """Make any Gymnasium id. An Atari screen becomes 84x84 grey, four frames a step, unless raw."""
    gymnasium = require("gymnasium", "gymnasium", "fastframes measure")
    try:
        if ":" not in env_id and env_id not in gymnasium.registry:
            _register_atari(env_id)
        env = gymnasium.make(env_id)
        if raw or not hasattr(env.unwrapped, "ale") or len(env.observation_space.shape) < 2:
            return env
        env.close()
        require("cv2", "atari", "Atari preprocessing")
        return gymnasium.wrappers.AtariPreprocessing(gymnasium.make(env_id, frameskip=1))
    except gymnasium.error.Error as error:
        raise ValueError(f"cannot make the environment {env_id!r}: {error}") from None


def _register_atari(env_id: str) -> None:
    try:
        ale_py = require("ale_py", "atari", env_id)
    except ModuleNotFoundError:
        if env_id.startswith("ALE/") or "NoFrameskip" in env_id:
            raise
    else:
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def read(path: str, *, stack: int, size: tuple[int, int] | None, most_bytes: float) -> Steps:
    """A file's frames as one episode, which ends early once they amount to `most_bytes`."""
    is_array = Path(path).suffix.lower() in (".npy", ".npz")
    if is_array and size:
        raise ValueError("--resize is for videos: an array is measured as it is")
    frames = _array_frames(path) if is_array else _video_frames(path, size)
    first = list(itertools.islice(frames, 2))
    if len(first) < 2:
        raise ValueError(f"a step takes two frames, but {path} has {len(first)}")
    window = collections.deque([first[0]] * stack, stack)
    obs = np.stack(window) if stack > 1 else first[0]
    for count, frame in enumerate(itertools.chain(first[1:], frames), 1):
        window.append(frame)
        next_obs = np.stack(window) if stack > 1 else frame
        yield obs, 0, 0.0, next_obs, False, False
        if count * frame.nbytes >= most_bytes:
            return
        obs = next_obs


def _array_frames(path: str) -> Iterator[NDArray[Any]]:
    try:
        frames = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(f"{path} is not one array of numbers from numpy.save: {error}") from None
    if frames.ndim < 3 or (frames.ndim == 3 and frames.shape[2] in (3, 4)):
        raise ValueError(
            f"{path} has the shape {frames.shape}, but needs frames along its first axis, "
            "such as (frames, height, width) or (frames, height, width, channels)"
        )
    return iter(np.asarray(frames))


def _video_frames(path: str, size: tuple[int, int] | None) -> Iterator[NDArray[Any]]:
    require("av", "video", f"reading {path}")
    os.stat(path)  # A missing file is an OSError, as it is for an array.
    return videos.arrays(Path(path), size)
