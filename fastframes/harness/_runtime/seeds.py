"""Seeds."""

import random

import gymnasium
import numpy as np
import torch

from fastframes.harness._config.values import to_int

MAX_SEED = 2**32 - 1


def seed_everything(seed: int, *envs: "gymnasium.Env[object, object]") -> None:
    """Seed Python, NumPy and PyTorch, and reset each of `envs` with a seed of its own."""
    seed = to_int("seed", seed, 0, MAX_SEED)
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    for index, env in enumerate(envs):
        env.reset(seed=derive_seed(seed, index))
        env.action_space.seed(derive_seed(seed, index, 1))


def derive_seed(seed: int, *path: int) -> int:
    """A seed for one part of a run. With `seed + index`, runs 0 and 1 would share episodes."""
    state = np.random.SeedSequence(seed, spawn_key=path).generate_state(1)
    return int(state[0]) >> 1  # The emulator takes a signed 32-bit seed.
