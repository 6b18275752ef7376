"""Where PyTorch computes: its device and its threads."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from fastframes._replay._core import usable_cpus


def usable_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(f"device {name!r} cannot be used: {cause}") from None
    return device


def to_tensor(obs: Any, device: torch.device) -> Any:
    return torch.as_tensor(obs, device=device)


def usable_threads() -> int:
    """PyTorch's own choice, which follows OMP_NUM_THREADS, within the affinity and the quota."""
    return min(torch.get_num_threads(), usable_cpus())


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)
