"""Seeded rows for Stable-Baselines3's buffers."""

import numpy as np
from gymnasium import spaces

from tests.wrappers.envs import assert_same

IMAGE = spaces.Box(0, 255, (4, 6, 5), np.uint8)
KEYED = spaces.Dict(image=IMAGE, choice=spaces.Discrete(7), state=spaces.Box(-1, 1, (3,), float))
ACTIONS = spaces.Box(-1, 1, (2,), np.float64)


def rows(space, envs, count, actions=ACTIONS, truncate=True):
    """Yield the arguments of `ReplayBuffer.add`. Images are sliding stacks, in SB3's strides."""
    rng = np.random.default_rng(0)

    def draw(part):
        if isinstance(part, spaces.Dict):
            return {key: draw(each) for key, each in part.items()}
        if isinstance(part, spaces.Box):
            values = rng.uniform(part.low, part.high, (envs, *part.shape)).astype(part.dtype)
            return np.moveaxis(np.moveaxis(values, 1, -1).copy(), -1, 1)
        high = part.nvec if isinstance(part, spaces.MultiDiscrete) else part.n
        high = 2 if isinstance(part, spaces.MultiBinary) else high
        return rng.integers(high, size=(envs, *part.shape)).astype(part.dtype)

    def follow(last, fresh, slide, keep):
        if isinstance(last, dict):
            return {key: follow(last[key], fresh[key], slide, keep) for key in last}
        if slide and last.ndim == 4:
            fresh[:, :-1] = last[:, 1:]
        fresh[keep] = last[keep]
        return fresh

    obs = draw(space)
    for _ in range(count):
        done = rng.random(envs) < 0.2
        timed_out = done & (rng.random(envs) < 0.5) & truncate
        next_obs = follow(obs, draw(space), True, [])
        following = follow(next_obs, draw(space), False, ~done)
        infos = [{"TimeLimit.truncated": True} if flag else {} for flag in timed_out]
        yield obs, next_obs, draw(actions), rng.normal(size=envs), done, infos
        obs = following


def assert_same_draws(ours, theirs):
    """Call both with one seed. They must give the same samples and use as much randomness."""
    drawn = []
    for draw in (ours, theirs):
        np.random.seed(1)
        drawn.append((draw(), np.random.random()))
    assert_same(*drawn)
