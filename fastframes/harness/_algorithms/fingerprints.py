"""Telling whether any Python object, or anything inside it, has changed."""

import contextlib
import hashlib
import logging
import pickle
import random
import types
from collections.abc import Container
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

import fastframes
from fastframes._replay.reading.iterator import Batches

_ATOMS = (type(None), bool, int, float, complex, str, bytes)
# These change, but hold nothing that was learned.
_AS_NONE = (
    *(random.Random, np.random.Generator, np.random.RandomState, torch.Generator),
    *(gymnasium.Space, Batches, logging.Logger),
)
_MODULES_OWN = frozenset(vars(nn.Module()))


def fingerprint(value: object, closed: Container[int] = ()) -> bytes:
    """Of an object whose id is in `closed`, only the type counts."""
    digest, stack = hashlib.sha256(), [value]
    seen: dict[int, object] = {}  # It holds the objects, so that no id is used again.
    while stack:
        item = stack.pop()
        item = None if isinstance(item, _AS_NONE) else item
        if type(item) in _ATOMS:
            digest.update(pickle.dumps(item))
        elif id(item) in closed or id(item) in seen:
            digest.update(type(item).__name__.encode())
        else:
            parts = _parts(item)
            seen[id(item)] = item
            digest.update(f"{type(item).__name__}:{len(parts)}".encode())
            stack += parts
    return digest.digest()


def _parts(item: Any) -> list[Any]:
    if type(item) in (list, tuple, set, frozenset):
        return list(item)
    if type(item) is dict:
        return [*item, *item.values()]
    if isinstance(item, Tensor):
        flat = item.detach().cpu().to_dense().flatten().contiguous()
        return [str(item.shape), flat.view(torch.uint8).numpy().tobytes()]
    if isinstance(item, nn.Module):
        return _parts_of_module(item)
    if isinstance(item, fastframes.ReplayBuffer | fastframes.StepBuffer | fastframes.Dataset):
        return [len(item)]
    if isinstance(item, type | types.ModuleType):
        return [item.__name__]
    if isinstance(item, types.FunctionType):
        return [item.__qualname__, item.__defaults__, *(item.__closure__ or ())]
    if isinstance(item, types.CellType):
        with contextlib.suppress(ValueError):  # It may be empty.
            return [item.cell_contents]
    try:
        _, *parts = item.__reduce_ex__(4)  # What `copy` would copy. Nothing is built from it.
        return [*parts[:2], *(list(items or ()) for items in parts[2:4])]
    except Exception:  # Files, locks and emulators each refuse in their own way.
        return [getattr(item, "__dict__", None)]


def _parts_of_module(module: nn.Module) -> list[Any]:
    """Without its mode, and without the caches that PyTorch's modules and ours keep."""
    parts: list[Any] = [*module.state_dict(keep_vars=True).values(), *module.children()]
    if type(module).__module__.partition(".")[0] not in ("torch", "fastframes"):
        parts.append({name: v for name, v in vars(module).items() if name not in _MODULES_OWN})
    return parts
