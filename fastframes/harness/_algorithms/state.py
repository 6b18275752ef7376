"""What a checkpoint keeps of an algorithm: all that it finds in attributes without an underscore.

A tensor's name starts with its attribute. `tag` follows: "2." for the third of several policies.
"""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

import fastframes
from fastframes.harness._runs.checkpoints import Checkpoint

T = TypeVar("T")

_CONTAINERS = (dict, list, tuple, set, deque)
_PLAIN = (int, float, np.number, np.bool_, np.ndarray)


def _containers(learner: object) -> dict[str, Any]:
    attributes = vars(learner).items()
    return {n: value for n, value in attributes if isinstance(value, _CONTAINERS) and n[0] != "_"}


def _places(learner: Any) -> Iterator[tuple[str, Any, Any]]:
    """A name, a holder and a key for each attribute, and for each item of a list or a dict.

    Only for one that `setup` has filled: loading has no place for items that came later.
    """
    yield from ((name, vars(learner), name) for name in vars(learner) if name[0] != "_")
    for name, items in _containers(learner).items():
        if isinstance(items, dict | list | tuple) and len(items) == learner._first.sizes.get(name):
            keys = items if isinstance(items, dict) else range(len(items))
            yield from ((f"{name}.{key}", items, key) for key in keys)


def _found(learner: object, kind: type[T]) -> dict[str, T]:
    values = ((name, holder[key]) for name, holder, key in _places(learner))
    return {name: value for name, value in values if isinstance(value, kind)}


class First:
    """What `setup` has left in a learner, to tell later what has changed."""

    def __init__(self, learner: object) -> None:
        self.sizes = {name: len(items) for name, items in _containers(learner).items()}
        self.values: dict[str, Any] = {}


def unkept(learner: Any) -> list[str]:
    """The attributes that seem to hold what was learned, but that no checkpoint keeps."""
    sizes, kept = learner._first.sizes, set(map(id, tensors(learner, "").values()))
    names = [n for n, items in _containers(learner).items() if len(items) != sizes.get(n, 0)]
    for name, value in vars(learner).items():
        if isinstance(value, nn.Module):
            names += [name] * any(id(parameter) not in kept for parameter in value.parameters())
        elif hasattr(value, "state_dict") and name not in optimizers(learner):
            names.append(name)
    return names


def modules(learner: object) -> dict[str, nn.Module]:
    return _found(learner, nn.Module)


def optimizers(learner: object) -> dict[str, torch.optim.Optimizer]:
    return _found(learner, torch.optim.Optimizer)


def buffers(learner: object) -> dict[str, Any]:
    return _found(learner, fastframes.ReplayBuffer) | _found(learner, fastframes.StepBuffer)


def plain_values(learner: object) -> dict[str, Any]:
    """Copies of the numbers and the arrays of numbers."""
    found = {
        name: np.array(holder[key])
        for name, holder, key in _places(learner)
        if isinstance(holder[key], _PLAIN) and name != "learning_rate"
    }
    return {name: array for name, array in found.items() if array.dtype.kind in "biuf"}


def statistics(learner: object, tag: str) -> Iterator[tuple[str, Tensor, dict[str, Any]]]:
    """Each optimised parameter, between its name and what its optimiser keeps of it."""
    names: dict[Tensor, str] = {tensor: name for name, tensor in _found(learner, Tensor).items()}
    for attribute, module in modules(learner).items():
        prefix = "" if attribute == "network" else attribute
        names = {parameter: name for name, parameter in module.named_parameters(prefix)} | names
    for attribute, optimizer in optimizers(learner).items():
        for parameter in (p for group in optimizer.param_groups for p in group["params"]):
            if parameter not in names:
                raise ValueError(
                    f"{type(learner).__name__}.{attribute} trains weights that no checkpoint would "
                    "keep: make their module an attribute, with no underscore before its name"
                )
            yield f"{attribute}/{tag}{names[parameter]}", parameter, optimizer.state[parameter]


def tensors(learner: Any, tag: str) -> dict[str, Tensor]:
    """The tensors themselves, not copies."""
    found = {f"{name}/{tag}value": tensor for name, tensor in _found(learner, Tensor).items()}
    for attribute, module in modules(learner).items():
        found |= module.state_dict(prefix=f"{attribute}/{tag}", keep_vars=True)
    for name, _, kept in statistics(learner, tag):
        found |= {f"{name}/{k}": torch.as_tensor(v) for k, v in kept.items() if v is not None}
    # A value that only `setup` has set may come from an option, which a resumed run can change.
    for name, array in plain_values(learner).items():
        if not np.array_equal(array, learner._first.values.get(name)):
            found[f"{name}/{tag}plain"] = torch.from_numpy(array)
    return found


def load_weights(learner: Any, tag: str, checkpoint: Checkpoint) -> None:
    """All that playing needs."""
    for attribute, module in modules(learner).items():
        try:
            module.load_state_dict(checkpoint.tensors(attribute, tag))
        except RuntimeError as error:
            raise ValueError(
                f"{checkpoint.path} holds another network: keep the network, hidden, lstm, "
                "layer_norm, normalize_observations and encoder that it was trained with "
                f"(in {attribute}: {str(error).splitlines()[1][:200].strip()})"
            ) from None
    places = {name: (holder, key) for name, holder, key in _places(learner)}
    for path, saved in checkpoint.all_tensors.items():
        name, _, ending = path.partition("/")
        if ending not in (f"{tag}value", f"{tag}plain") or name[0] == "_":
            continue
        holder, key = places.get(name, (vars(learner), name))  # It may have come after `setup`.
        held = holder[key] if name in places else None
        if ending.endswith("plain"):
            is_array = saved.ndim or isinstance(held, np.ndarray)
            _put(holder, key, saved.numpy().copy() if is_array else saved.item())
        elif isinstance(held, Tensor):
            held.data = saved.to(held.device, copy=True)  # An optimiser may hold this object.
        elif held is None:
            _put(holder, key, saved.to(learner.device, copy=True))


def _put(holder: Any, key: Any, value: Any) -> None:
    if isinstance(holder, tuple):
        raise ValueError(f"a saved {type(value).__name__} cannot go into a tuple: use a list")
    holder[key] = value


def load_statistics(learner: object, tag: str, checkpoint: Checkpoint) -> None:
    for name, parameter, kept in statistics(learner, tag):
        for key, value in checkpoint.tensors(name).items():
            if key not in kept and value.shape == parameter.shape and key != "step":
                kept[key] = torch.empty_like(parameter)  # Fused optimisers assume its strides.
            kept.setdefault(key, value.to(parameter.device, copy=True)).copy_(value)


def save_buffers(learner: object, tag: str, folder: Path) -> None:
    for attribute, buffer in buffers(learner).items():
        buffer.save(_buffer_file(folder, attribute, tag))


def load_buffers(learner: object, tag: str, folder: Path) -> None:
    places = {name: (holder, key) for name, holder, key in _places(learner)}
    for attribute, new in buffers(learner).items():
        changes: dict[str, Any] = {}  # These may come from options, which a resumed run can change.
        if isinstance(new, fastframes.ReplayBuffer):
            changes = {"capacity": new.capacity, "n_step": new.n_step, "gamma": new.gamma}
            changes["threads"] = new._options.threads
        _put(*places[attribute], new.load(_buffer_file(folder, attribute, tag), **changes))


def _buffer_file(folder: Path, attribute: str, tag: str) -> Path:
    return folder / (f"{attribute}-{tag}bin" if tag else f"{attribute}.bin")
