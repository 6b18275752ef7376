"""What a checkpoint keeps of an algorithm: its `state_dict`, and some kinds of attribute.

A tensor's name starts with its attribute. `tag` follows: "2." for the third of several policies.
"""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

import fastframes
from fastframes.harness._algorithms.fingerprints import fingerprint
from fastframes.harness._runs import packing
from fastframes.harness._runs.checkpoints import Checkpoint

T = TypeVar("T")

_PLAIN = (int, float, np.number, np.bool_, np.ndarray)
_BUFFERS = (fastframes.ReplayBuffer, fastframes.StepBuffer)
_KEPT = b""  # in place of a fingerprint


def _keys(learner: object) -> dict[str, Any]:
    """Those of each list, tuple and dict whose name has no underscore."""
    return {
        name: set(items) if isinstance(items, dict) else range(len(items))
        for name, items in vars(learner).items()
        if isinstance(items, dict | list | tuple) and name[0] != "_"
    }


def _places(learner: Any, private: bool = False) -> Iterator[tuple[str, Any, Any]]:
    """A name, a holder and a key for each attribute or, in a list or a dict, for each item.

    Only in one that has the keys that `setup` gave it: loading has no place for other items.
    """
    same = {name for name, keys in _keys(learner).items() if keys == learner._first.keys.get(name)}
    for name, value in vars(learner).items():
        if name in same:
            keys = value if isinstance(value, dict) else range(len(value))
            yield from ((f"{name}.{key}", value, key) for key in keys)
        elif name not in learner._harness_names and (private or name[0] != "_"):
            yield name, vars(learner), name


def _found(learner: object, kind: type[T]) -> dict[str, T]:
    values = ((name, holder[key]) for name, holder, key in _places(learner))
    return {name: value for name, value in values if isinstance(value, kind)}


class First:
    """What `setup` has left in a learner, to tell later what has changed."""

    def __init__(self, learner: Any) -> None:
        learner._first, self.keys = self, _keys(learner)
        self.values = plain_values(learner)
        self.fingerprints = _fingerprints(learner)


def _fingerprints(learner: Any) -> dict[str, bytes]:
    """Of all that no checkpoint keeps. An algorithm that has a `state_dict` answers for itself."""
    if learner._is_built_in or learner._has_state_dict:
        return {}
    loose, held = _found(learner, Tensor), buffers(learner)
    inside = (module.state_dict(keep_vars=True).values() for module in modules(learner).values())
    kept = [learner, *loose.values(), *optimizers(learner).values()]
    closed = {id(one) for group in (kept, *inside) for one in group}
    whole = loose.keys() | plain_values(learner).keys()
    return {
        name: _KEPT if name in whole else fingerprint(name if name in held else holder[key], closed)
        for name, holder, key in _places(learner, private=True)
    }


def check_all_is_kept(learner: Any) -> None:
    first, now, absent = learner._first.fingerprints, _fingerprints(learner), fingerprint(None)
    changed = {
        name.partition(".")[0]
        for name in first | now
        if now.get(name, absent) not in (_KEPT, first.get(name, absent))
    }
    if changed:
        raise ValueError(
            f"no checkpoint would keep {type(learner).__name__}'s {', '.join(sorted(changed))}, "
            "which changed after setup: write the methods state_dict and load_state_dict. If "
            "evaluation and resuming can do without it, let state_dict return {}"
        )


def modules(learner: object) -> dict[str, nn.Module]:
    return _found(learner, nn.Module)


def optimizers(learner: object) -> dict[str, torch.optim.Optimizer]:
    return _found(learner, torch.optim.Optimizer)


def buffers(learner: object) -> dict[str, Any]:
    return {name: one for kind in _BUFFERS for name, one in _found(learner, kind).items()}


def plain_values(learner: object) -> dict[str, Any]:
    """Copies of the numbers and the arrays of numbers."""
    found = {
        name: np.array(holder[key])
        for name, holder, key in _places(learner)
        if isinstance(holder[key], _PLAIN) and not isinstance(holder, tuple)
    }
    return {name: array for name, array in found.items() if array.dtype.kind in "biuf"}


def statistics(learner: Any, tag: str) -> Iterator[tuple[str, Tensor, dict[str, Any]]]:
    """Each optimised parameter, between its name and what its optimiser keeps of it."""
    names: dict[Tensor, str] = {tensor: name for name, tensor in _found(learner, Tensor).items()}
    for attribute, module in modules(learner).items():
        prefix = "" if attribute == "network" else attribute
        names = {parameter: name for name, parameter in module.named_parameters(prefix)} | names
    for attribute, optimizer in optimizers(learner).items():
        trained = (parameter for group in optimizer.param_groups for parameter in group["params"])
        for index, parameter in enumerate(trained):
            if parameter not in names and not learner._has_state_dict:
                raise ValueError(
                    f"{type(learner).__name__}.{attribute} trains weights that no checkpoint would "
                    "keep: make their module an attribute, with no underscore before its name, or "
                    "write the methods state_dict and load_state_dict"
                )
            name = names.get(parameter, index)
            yield f"{attribute}/{tag}{name}", parameter, optimizer.state[parameter]


def tensors(learner: Any, tag: str) -> dict[str, Tensor]:
    """The tensors themselves, not copies."""
    found = {f"{name}/{tag}value": tensor for name, tensor in _found(learner, Tensor).items()}
    for attribute, module in modules(learner).items():
        found |= module.state_dict(prefix=f"{attribute}/{tag}", keep_vars=True)
    for name, _, kept in statistics(learner, tag):
        found |= {f"{name}/{k}": torch.as_tensor(v) for k, v in kept.items() if v is not None}
    for name, array in plain_values(learner).items():
        if not np.array_equal(array, learner._first.values.get(name)):
            found[f"{name}/{tag}plain"] = torch.from_numpy(array)
        elif array.ndim:
            found[f"{name}/{tag}first"] = torch.from_numpy(array)
    if own := learner.state_dict():
        found[f"state_dict/{tag}packed"] = _packed(learner, own)
    return found


def _packed(learner: Any, own: object) -> Tensor:
    name = type(learner).__name__
    if not learner._overrides("load_state_dict"):
        raise ValueError(f"{name} has a state_dict, so it needs a load_state_dict too")
    try:
        return packing.pack(own)
    except TypeError as error:
        raise ValueError(
            f"{name}.state_dict holds a {error}: give only tensors, arrays, numbers and text, in "
            "dicts, lists, tuples, sets and deques"
        ) from None


def load_weights(learner: Any, tag: str, checkpoint: Checkpoint, same_options: bool) -> None:
    """All that playing needs, but for buffers.

    An array that only `setup` has set may have been drawn at random, or may follow from an option.
    So it is loaded only if the options are the same.
    """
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
    kinds = ("value", "plain", "first") if same_options else ("value", "plain")
    for path, saved in checkpoint.all_tensors.items():
        name, _, ending = path.rpartition("/")
        if ending not in [tag + kind for kind in kinds] or name.startswith("_"):
            continue
        holder, key = places.get(name, (vars(learner), name))  # It may have come after `setup`.
        held = holder[key] if name in places else None
        if isinstance(held, nn.Module):  # That was one of its own tensors.
            continue
        if not ending.endswith("value"):
            is_array = saved.ndim or isinstance(held, np.ndarray)
            _put(holder, key, _as_held(saved.numpy(), held) if is_array else saved.item())
        elif isinstance(held, Tensor):
            held.data = saved.to(held.device, copy=True)  # An optimiser may hold this object.
        else:
            _put(holder, key, saved.to(learner.device, copy=True))


def _as_held(saved: Any, held: Any) -> Any:
    """The array that `setup` made if it is equal, since other objects may refer to it."""
    return held if isinstance(held, np.ndarray) and np.array_equal(saved, held) else saved.copy()


def load_state_dict(learner: Any, tag: str, checkpoint: Checkpoint) -> None:
    if (packed := checkpoint.all_tensors.get(f"state_dict/{tag}packed")) is not None:
        try:
            own = packing.unpack(packed, learner.device)
        except ValueError as error:
            raise ValueError(f"the state_dict in {checkpoint.path} is damaged: {error}") from None
        learner.load_state_dict(own)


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


def buffer_files(learner: object, tag: str) -> dict[str, Any]:
    """The buffers, by the names of their files."""
    return {_file_name(attribute, tag): buffer for attribute, buffer in buffers(learner).items()}


def load_buffers(learner: object, tag: str, checkpoint: Checkpoint, on_use: bool) -> None:
    places = {name: (holder, key) for name, holder, key in _places(learner)}
    for attribute, new in buffers(learner).items():
        load = functools.partial(_loaded, new, checkpoint, _file_name(attribute, tag))
        holder, key = places[attribute]
        if not (on_use and isinstance(holder, tuple)):
            _put(holder, key, _OnUse(load) if on_use else load())


def _loaded(new: Any, checkpoint: Checkpoint, file: str) -> Any:
    if file in checkpoint.live_buffers:
        return copy.deepcopy(checkpoint.live_buffers[file])
    changes: dict[str, Any] = {}  # These may come from options, which a resumed run can change.
    if isinstance(new, fastframes.ReplayBuffer):
        changes = {"capacity": new.capacity, "n_step": new.n_step, "gamma": new.gamma}
        changes["threads"] = new._options.threads
    return new.load(checkpoint.path / file, **changes)


class _OnUse:
    """Stands for a buffer in evaluation, where few algorithms need theirs and it may be huge."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self._get = functools.cache(load)

    def __len__(self) -> int:
        return len(self._get())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._get(), name)


def _file_name(attribute: str, tag: str) -> str:
    return f"{attribute}-{tag}bin" if tag else f"{attribute}.bin"
