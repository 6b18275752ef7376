"""Seeds."""

import contextlib
import random
from collections.abc import Callable, Iterator

import gymnasium
import numpy as np
import torch

from fastframes.harness._config.values import to_int

MAX_SEED = 2**32 - 1


def seed_everything(seed: int, *envs: "gymnasium.Env[object, object]") -> None:
    """Seed the global generators of Python, NumPy and PyTorch, and some environments.

    Args:
        seed: From 0 to 2**32 - 1.
        *envs: Gymnasium environments. Each is reset, and its action space seeded, with seeds that
            follow from `seed` and its position.

    Raises:
        ValueError: The seed is out of range.

    Example:
        >>> import gymnasium
        >>> from fastframes.harness import seed_everything
        >>> seed_everything(0, gymnasium.make("CartPole-v1"))
    """
    seed = to_int("seed", seed, 0, MAX_SEED)
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    for index, env in enumerate(envs):
        env.reset(seed=derive_seed(seed, index))
        env.action_space.seed(derive_seed(seed, index, 1))


def remember_generators() -> Callable[[], None]:
    """A function that puts back all that `seed_everything` seeds, as it is now."""
    python, numpy, cpu = random.getstate(), np.random.get_state(), torch.get_rng_state()
    cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []  # type: ignore[no-untyped-call]
    mps = torch.mps.get_rng_state() if torch.backends.mps.is_available() else None

    def put_back() -> None:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(cpu)
        torch.cuda.set_rng_state_all(cuda)
        if mps is not None:
            torch.mps.set_rng_state(mps)

    return put_back


@contextlib.contextmanager
def generators_kept() -> Iterator[None]:
    """Take back the block's seeds and draws, which are none of its caller's concern."""
    put_back = remember_generators()
    try:
        yield
    finally:
        put_back()


def derive_seed(seed: int, *path: int) -> int:
    """A seed for one part of a run. With `seed + index`, runs 0 and 1 would share episodes."""
    state = np.random.SeedSequence(seed, spawn_key=path).generate_state(1)
    return int(state[0]) >> 1  # The emulator takes a signed 32-bit seed.
