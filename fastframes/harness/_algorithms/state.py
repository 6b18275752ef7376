"""What a checkpoint keeps of an algorithm: all that it finds in attributes without an underscore.

A tensor's name starts with its attribute. `tag` follows: "2." for the third of several policies.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

import fastframes
from fastframes.harness._runs.checkpoints import Checkpoint

T = TypeVar("T")

_FROM_THE_HARNESS = ("steps", "learning_rate")
_PLAIN = (int, float, np.number, np.bool_, np.ndarray)


def _found(learner: object, kind: type[T]) -> dict[str, T]:
    """Attributes, and the items of those that are lists, tuples or dicts."""
    found: dict[str, Any] = {}
    for name, value in vars(learner).items():
        if name.startswith("_"):
            continue
        if isinstance(value, kind):
            found[name] = value
        elif isinstance(value, dict | list | tuple) and kind in (nn.Module, torch.optim.Optimizer):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            found |= {f"{name}.{key}": item for key, item in items if isinstance(item, kind)}
    return found


def modules(learner: object) -> dict[str, nn.Module]:
    return _found(learner, nn.Module)


def optimizers(learner: object) -> dict[str, torch.optim.Optimizer]:
    return _found(learner, torch.optim.Optimizer)


def buffers(learner: object) -> dict[str, Any]:
    return _found(learner, fastframes.ReplayBuffer) | _found(learner, fastframes.StepBuffer)


def plain_values(learner: object) -> dict[str, Any]:
    """Copies of the numbers and the arrays of numbers."""
    found = {
        name: np.array(value)
        for name, value in vars(learner).items()
        if isinstance(value, _PLAIN) and name[0] != "_" and name not in _FROM_THE_HARNESS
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
        if not np.array_equal(array, learner._first_values.get(name)):
            found[f"{name}/{tag}plain"] = torch.from_numpy(array)
    return found


def load_weights(learner: object, tag: str, checkpoint: Checkpoint) -> None:
    """All that playing needs."""
    try:
        for attribute, module in modules(learner).items():
            module.load_state_dict(checkpoint.tensors(attribute, tag))
    except RuntimeError as error:
        raise ValueError(
            f"{checkpoint.path} holds another network: keep the network, hidden, lstm, layer_norm, "
            "normalize_observations and encoder that it was trained with "
            f"({str(error).splitlines()[1].strip(' .')[:200].strip()})"
        ) from None
    for name, saved in _by_attribute(checkpoint, f"/{tag}value").items():
        if isinstance(tensor := getattr(learner, name, None), Tensor):
            tensor.data = saved.to(tensor.device, copy=True)  # An optimiser may hold this object.
        elif tensor is None:
            setattr(learner, name, saved.to(learner.device, copy=True))  # type: ignore[attr-defined]
    for name, saved in _by_attribute(checkpoint, f"/{tag}plain").items():
        is_array = saved.ndim or isinstance(getattr(learner, name, None), np.ndarray)
        setattr(learner, name, saved.numpy().copy() if is_array else saved.item())


def _by_attribute(checkpoint: Checkpoint, ending: str) -> Mapping[str, Tensor]:
    found = {name.removesuffix(ending): tensor for name, tensor in checkpoint.all_tensors.items()}
    return {name: t for name, t in found.items() if name.isidentifier() and name[0] != "_"}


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
    for attribute, new in buffers(learner).items():
        changes: dict[str, Any] = {}  # These may come from options, which a resumed run can change.
        if isinstance(new, fastframes.ReplayBuffer):
            changes = {"capacity": new.capacity, "n_step": new.n_step, "gamma": new.gamma}
            changes["threads"] = new._options.threads
        setattr(learner, attribute, new.load(_buffer_file(folder, attribute, tag), **changes))


def _buffer_file(folder: Path, attribute: str, tag: str) -> Path:
    return folder / (f"{attribute}-{tag}bin" if tag else f"{attribute}.bin")
