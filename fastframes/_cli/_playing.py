"""Random play into a buffer, and the check that the buffer gives it back."""

import dataclasses
import hashlib
import math
import time
from typing import Any

import numpy as np

from fastframes import ReplayBuffer
from fastframes._cli._leaves import leaves
from fastframes._extras import require

_FIELDS = ("obs", "action", "reward", "next_obs", "terminated", "truncated")
_CHECKED_SAMPLES = 4096
_TIMED_SECONDS = 0.5


@dataclasses.dataclass
class Played:
    digests: dict[int, bytes]  # by id, so that the check needs no dense copy
    add_seconds: float


def make_env(env_id: str, *, raw: bool) -> Any:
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


def play(env: Any, buffer: ReplayBuffer, seed: int) -> Played:
    """Fill `buffer` with random play."""
    tqdm = require("tqdm", "gymnasium", "fastframes measure").tqdm
    played = Played({}, 0.0)
    env.action_space.seed(seed)
    obs, _ = env.reset(seed=seed)
    for _ in tqdm(range(buffer.capacity), desc="playing", unit="step", leave=False, disable=None):
        action = env.action_space.sample()
        next_obs, reward, terminated, truncated, _ = env.step(action)
        start = time.perf_counter()
        added = buffer.add(obs, action, reward, next_obs, terminated, truncated)
        played.add_seconds += time.perf_counter() - start
        step = (obs, action, np.float32(reward), next_obs, bool(terminated), bool(truncated))
        played.digests[added] = _digest(leaves(step, ""))
        obs = env.reset()[0] if terminated or truncated else next_obs
    return played


def check(buffer: ReplayBuffer, played: Played, batch_size: int) -> int:
    """Compare sampled transitions with those played, and return how many."""
    batches = math.ceil(min(_CHECKED_SAMPLES, len(buffer)) / batch_size)
    for _ in range(batches):
        batch = buffer.sample(batch_size)
        arrays = leaves(tuple(getattr(batch, field) for field in _FIELDS), "")
        for row, sampled in enumerate(batch.ids.tolist()):
            step = {name: array[row] for name, array in arrays.items()}
            if _digest(step) != played.digests[sampled]:
                raise ValueError(f"transition {sampled} came back different from what was played")
    return batches * batch_size


def sample_rate(buffer: ReplayBuffer, batch_size: int) -> float:
    """Transitions sampled per second."""
    batches, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < _TIMED_SECONDS:
        buffer.sample(batch_size)
        batches += 1
    return batches * batch_size / elapsed


def _digest(arrays: dict[str, Any]) -> bytes:
    digest = hashlib.blake2b(digest_size=16)
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.digest()
