"""Where PyTorch computes: its device and its threads."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from fastframes._replay._core import usable_cpus
from fastframes._support import trees


def usable_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(f"device {name!r} cannot be used: {cause}") from None
    return device


def to_tensor(obs: Any, device: torch.device) -> Any:
    """An array, or dicts and tuples of them."""
    if isinstance(obs, dict | tuple):
        return map_arrays(lambda array: to_tensor(array, device), obs)
    tensor = torch.as_tensor(obs)
    if device.type == "mps" and tensor.dtype == torch.float64:  # Apple's GPUs have none.
        tensor = tensor.float()
    return tensor.to(device)


def map_arrays(function: Callable[[Any], Any], obs: Any) -> Any:
    return trees.convert("obs", obs, lambda _, array: function(array))


def count_rows(obs: Any) -> int:
    return len(trees.leaves(obs)[0] if isinstance(obs, dict | tuple) else obs)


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
