"""A buffer's constructor arguments, checked."""

import dataclasses
import os
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastframes._limits import MAX_STACK
from fastframes._paths import Pathlike, expanded
from fastframes._replay import _core
from fastframes._support import bfloat16, trees
from fastframes._support.arguments import amount, choice, integer, real

CODECS = ("delta", "lz4", "none")
_TYPED = ("obs", "action", "extras")
_NESTED = ("stack_size", "stack_axis", "dtypes", "codec")
_FIXED = (*_NESTED, "capacity", "max_bytes", "threads", "spill")
# Names that are taken for options. A subclass may have its own use for them.
_MISTAKEN = {
    "alpha": "only a PrioritizedReplayBuffer has it, from when it is made",
    "beta": "pass it to each call that draws",
    "seed": "call seed(n), or pass it to the constructor",
    "discount": "the option is gamma",
    "n_steps": "the option is n_step",
    "n_step": "set it on the buffer that is read",
    "gamma": "set it on the buffer that is read",
}


class FixedOptions:
    """Refuses an assignment that would read back as set, and do nothing."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED:
            raise AttributeError(f"{name} cannot be set: pass it to a new {type(self).__name__}")
        is_settable = isinstance(getattr(type(self), name, None), property)
        if name in _MISTAKEN and not is_settable and type(self).__module__ == "fastframes":
            raise AttributeError(f"{name} cannot be set: {_MISTAKEN[name]}")
        super().__setattr__(name, value)


def numeric_dtype(name: str, value: Any) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(value)
    except (TypeError, ValueError, SyntaxError):
        raise TypeError(f"{name} must be a NumPy dtype, but is {value!r}") from None
    if dtype.kind not in "biufc":
        raise TypeError(f"{name} must be a numeric or bool dtype, but is {dtype}")
    return np.dtype(dtype.str)


def check_capacity(capacity: int) -> None:
    if capacity > _core.MAX_HELD:
        raise ValueError(
            f"capacity must be at most {_core.MAX_HELD:,}, but is {capacity:,}. To limit only the "
            "memory, pass capacity=4e9 with max_bytes"
        )


def spill_folder(path: Pathlike | None) -> str | None:
    """Make the folder if need be, and raise now if it cannot take files."""
    if path is None:
        return None
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"spill must be the path of a folder, but is {path!r}")
    folder = os.path.abspath(expanded(path))
    if os.path.isfile(folder):
        raise NotADirectoryError(f"spill must be a folder, but {folder!r} is a file")
    os.makedirs(folder, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    return folder


def _hints(name: str, hints: Any, low: int, high: int) -> Any:
    return trees.convert(
        name, hints, lambda path, value: integer(trees.label(name, path), value, low, high)
    )


def _codecs(codec: Any) -> Any:
    def check(path: trees.Path, name: Any) -> str:
        return CODECS[choice(trees.label("codec", path), name, CODECS)]

    return check((), codec) if codec is None else trees.convert("codec", codec, check)


def _dtypes(dtypes: Any) -> dict[str, Any] | None:
    if dtypes is None:
        return None
    if not isinstance(dtypes, Mapping):
        raise TypeError(f'dtypes must be a dict such as {{"obs": "uint8"}}, but is {dtypes!r}')
    for key in dtypes:
        choice("each key of dtypes", key, _TYPED)

    def check(path: trees.Path, value: Any) -> str:
        if bfloat16.is_named_by(value):
            return bfloat16.NAME
        return numeric_dtype(trees.label("dtypes", path), value).str

    checked: dict[str, Any] = trees.convert("dtypes", dtypes, check)
    return checked


@dataclasses.dataclass(slots=True)
class Options:
    capacity: int
    stack_size: Any
    stack_axis: Any
    dtypes: Any
    codec: Any  # a name, or a tree of names like `obs`
    n_step: int
    gamma: float
    max_bytes: int | None
    threads: int | None
    alpha: float | None = None  # None for uniform sampling
    # A file has it beside the options. It is replaced, and never changed.
    metadata: dict[str, Any] = dataclasses.field(default_factory=dict)
    # These two belong to one machine, and are not saved.
    spill: str | None = None
    spill_file: int = -1  # the descriptor of a buffer file that is being written

    def __post_init__(self) -> None:
        self.capacity = amount("capacity", self.capacity)
        self.stack_size = _hints("stack_size", self.stack_size, 1, MAX_STACK)
        self.stack_axis = _hints("stack_axis", self.stack_axis, -64, 64)
        self.dtypes = _dtypes(self.dtypes)
        self.codec = _codecs(self.codec)
        self.n_step = integer("n_step", self.n_step)
        self.gamma = real("gamma", self.gamma, 1)
        if self.max_bytes is not None:
            self.max_bytes = amount("max_bytes", self.max_bytes)
        if self.threads is not None:
            self.threads = integer("threads", self.threads, high=1024)
        if self.alpha is not None:
            self.alpha = real("alpha", self.alpha)

    @classmethod
    def without_buffer(
        cls,
        stack_size: Any = None,
        stack_axis: Any = None,
        dtypes: Any = None,
        codec: Any = CODECS[0],
        threads: int | None = None,
    ) -> "Options":
        """For what only encodes or decodes, and so has no capacity or horizon."""
        return cls(1, stack_size, stack_axis, dtypes, codec, 1, 1.0, None, threads)

    @classmethod
    def of_dataset(cls, dtypes: Any = None, codec: Any = CODECS[0]) -> "Options":
        return cls(_core.MAX_HELD, None, None, dtypes, codec, 1, 0.99, None, None)

    def codec_at(self, path: trees.Path) -> str:
        """The codec of one array of `obs`."""
        return trees.lookup(self.codec, path) or CODECS[0]

    def to_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        del values["metadata"], values["spill"], values["spill_file"]
        return values | {name: trees.to_json(values[name]) for name in _NESTED}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Options":
        if isinstance(values["codec"], str):  # as before version 3 of the file
            values = values | {"codec": trees.to_json(values["codec"])}
        nested = {name: trees.from_json(values[name]) for name in _NESTED}
        return cls(**values | nested, metadata={}, spill=None, spill_file=-1)
