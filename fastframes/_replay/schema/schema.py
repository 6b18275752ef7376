"""The structure and types that a buffer's first add fixes."""

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastframes._images import image_axes
from fastframes._limits import MAX_OBSERVATION_BYTES, SIZE_LIMIT
from fastframes._replay.schema.options import CODECS, Options, numeric_dtype
from fastframes._replay.schema.slots import Shape, Slot, control, numeric_array
from fastframes._replay.schema.texts import Table, Texts, is_text
from fastframes._support import bfloat16, trees
from fastframes._support.arguments import INT64_MAX, integer

_MAX_DIMENSIONS = 30  # NumPy 1 allows 32, and a batch of sequences adds two
_FLOAT32 = np.dtype(np.float32)
_NO_LOCK = contextlib.nullcontext()
PARTS = ("obs", "reward", "action", "extras")
FLAGS = (control("terminated", np.bool_), control("truncated", np.bool_))
_ADDED = (
    *FLAGS,
    control("stream", np.int64, "streams"),
    control("priority", np.float64, "priorities"),
    dataclasses.replace(control("discount", np.float32, "discounts"), may_round=True),
)
PADDED = control("padded", np.bool_)
SOURCE = control("source", np.int64)
OPEN_END = control("padded['next_obs']", np.bool_)
RETURNED = (
    *FLAGS,
    control("discount", np.float32),
    control("ids", np.int64),
    control("weight", np.float32),
    control("is_first", np.bool_),
    control("mask", np.bool_),
)


class Hints(NamedTuple):
    """How to store one array of an observation."""

    stack_size: int  # 0 for none
    stack_axis: int  # -1 for none
    codec: int
    width_axis: int  # -1 if it cannot be seen as an image


class Plan(NamedTuple):
    """What the native core is built from. Its calls take and give arrays in the slots' order."""

    added: list[Slot]
    updated: list[Slot]
    returned: list[Slot]
    columns: list[Slot]
    padded: Slot
    source: Slot
    checks_adds: bool
    hints: list[Hints]
    capacity: int
    max_bytes: int
    alpha: float | None
    threads: int
    spill_folder: bytes
    spill_file: int


def _slot(part: str, path: trees.Path, kind: Any, shape: Shape, dtypes: Any) -> Slot:
    """`kind` is a dtype, "text" or "bfloat16"."""
    name = trees.label(part, path)
    if len(shape) > _MAX_DIMENSIONS:
        raise ValueError(f"{name} has {len(shape)} dimensions, but the limit is {_MAX_DIMENSIONS}")
    if isinstance(kind, str) and kind == "text":
        return Slot(name, np.dtype(np.int64), shape, is_text=True)
    is_named = trees.lookup(dtypes, (part, *path)) is not None
    if bfloat16.is_named_by(kind):
        return Slot(name, np.dtype(np.uint16), shape, may_round=is_named, is_bfloat16=True)
    dtype = numeric_dtype(part, kind)
    if is_named or part == "reward":
        return Slot(name, dtype, shape, may_round=dtype.kind == "f")
    # From 2**24 on, float32 lacks whole numbers: times and counts would fall together.
    return Slot(name, dtype, shape, part != "obs" and dtype == _FLOAT32, largest_rounded=2**24)


def _to_json(slot: Slot) -> list[Any]:
    return [slot.type_name if slot.is_coded else slot.dtype.str, slot.shape]


def _require_named(option: str, chosen: Any, part: str, given: list[trees.Path]) -> None:
    """Raise if an option that goes by key has one that the arrays of `part` do not."""
    for wanted in trees.paths(chosen):
        if not any(path[: len(wanted)] == wanted for path in given):
            raise ValueError(f"{option} names {trees.label(part, wanted)}, which is not given")


class Schema:
    """`obs`, `action` and `extras` are trees of slots, and `reward` is one."""

    def __init__(self, obs: Any, reward: Slot, action: Any, extras: Any) -> None:
        self.obs, self.reward, self.action, self.extras = obs, reward, action, extras
        self.observations: list[Slot] = trees.leaves(obs)
        self.next_observations = [
            dataclasses.replace(slot, name=f"next_{slot.name}") for slot in self.observations
        ]
        self.selections: dict[Any, Any] = {}  # the cache of selection.py
        self.has_open_ends = False  # whether a read has found that some steps lack a next_obs
        self.columns: list[Slot] = [reward, *trees.leaves(action), *trees.leaves(extras)]
        has_text = any(slot.is_text for slot in (*self.observations, *self.columns))
        self.texts = Texts() if has_text else None
        is_flat = isinstance(obs, Slot) and isinstance(action, Slot) and extras is None
        self.is_coded = any(slot.is_coded for slot in (*self.observations, *self.columns))
        self.is_flat = is_flat and not self.is_coded
        self.step_nbytes = sum(slot.nbytes for slot in (*self.observations, *self.columns))
        if not self.observations:
            raise ValueError(f"obs must have at least one array, but is {obs!r}")
        for name, slots in ("obs", self.observations), ("reward, action and extras", self.columns):
            if (nbytes := sum(slot.nbytes for slot in slots)) > MAX_OBSERVATION_BYTES:
                raise ValueError(f"{name}: {nbytes:,} bytes a step, but the limit is {SIZE_LIMIT}")

    @classmethod
    def infer(cls, values: dict[str, Any], batched: bool, dtypes: Any) -> "Schema":
        def infer_part(part: str) -> Any:
            chosen = (dtypes or {}).get(part)

            def leaf(path: trees.Path, value: Any) -> Slot:
                if part != "reward" and is_text(value):
                    shape = np.asarray(value, object).shape[batched:]
                    return _slot(part, path, "text", shape, dtypes)
                array = numeric_array(trees.label(part, path), value)
                own = bfloat16.NAME if bfloat16.is_type_of(value) else array.dtype
                dtype = "f4" if part == "reward" else trees.lookup(chosen, path) or own
                return _slot(part, path, dtype, array.shape[batched:], dtypes)

            if part == "reward":
                return leaf((), values[part])
            tree = trees.convert(part, values[part], leaf)
            _require_named("dtypes", chosen, part, trees.paths(tree))
            return tree

        schema = cls(*map(infer_part, PARTS))
        if schema.reward.shape and schema.reward.nbytes == _FLOAT32.itemsize:
            raise ValueError(
                f"each reward has shape {schema.reward.shape}, so `batch.reward + batch.discount * "
                "values` would broadcast to a square. Give one number for each step, as "
                "`reward[..., 0]` does"
            )
        return schema

    @property
    def holds_steps(self) -> bool:
        """Whether it is that of the buffer inside a `StepBuffer`, whose rows are no transitions."""
        return self.reward.shape == (0,) and type(self.extras) is dict and "is_first" in self.extras

    def to_json(self) -> dict[str, Any]:
        return {part: trees.to_json(getattr(self, part), _to_json) for part in PARTS}

    @functools.cached_property
    def no_reward(self) -> Any:
        return np.zeros(self.reward.shape, np.float32)

    @functools.cached_property
    def description(self) -> bytes:
        """How packets and compressed batches name their fields."""
        return json.dumps(self.to_json(), separators=(",", ":")).encode()

    @classmethod
    def from_json(cls, parts: dict[str, Any], dtypes: Any = None) -> "Schema":
        def read_part(part: str) -> Any:
            def leaf(path: trees.Path, value: Any) -> Slot:
                dtype, shape = value
                lengths = tuple(
                    integer("a length", length, 0, MAX_OBSERVATION_BYTES) for length in shape
                )
                return _slot(part, path, dtype, lengths, dtypes)

            return trees.convert(part, trees.from_json(parts[part]), leaf)

        obs, reward, action, extras = map(read_part, PARTS)
        if not isinstance(reward, Slot) or reward.dtype != _FLOAT32:
            raise ValueError("reward must be float32")
        return cls(obs, reward, action, extras)

    def plan(self, options: Options) -> Plan:
        hints = []

        def add_hints(path: trees.Path, slot: Slot) -> None:
            axis, ndim = trees.lookup(options.stack_axis, path), len(slot.shape)
            axis = axis % ndim if axis is not None and -ndim <= axis < ndim else -1
            codec = CODECS.index(options.codec_at(path))
            image = image_axes(slot.shape, np.uint8, is_declared=True)  # Any type can be predicted.
            size = trees.lookup(options.stack_size, path) or 0
            hints.append(Hints(size, axis, codec, image.width if image else -1))

        trees.convert("obs", self.obs, add_hints)
        if not isinstance(options.codec, str):
            _require_named("codec", options.codec, "obs", trees.paths(self.obs))
        stored = [*self.observations, *self.next_observations, *self.columns]
        return Plan(
            added=[*stored, *_ADDED],
            updated=[*self.columns, *FLAGS],
            returned=[*stored, *RETURNED, OPEN_END],
            columns=self.columns,
            padded=PADDED,
            source=SOURCE,
            checks_adds=self.reward.shape != (0,),
            hints=hints,
            capacity=options.capacity,
            max_bytes=options.max_bytes or INT64_MAX,
            alpha=options.alpha,
            threads=options.threads or 0,
            spill_folder=os.fsencode(options.spill or ""),
            spill_file=options.spill_file,
        )

    def flatten(
        self,
        obs: Any,
        next_obs: Any,
        reward: Any,
        action: Any,
        extras: Any,
        partial_obs: bool = False,
    ) -> tuple[Any, ...]:
        if self.is_flat and extras is None:
            return obs, next_obs, reward, action
        values: list[Any] = []
        trees.flatten("obs", self.obs, obs, values, partial_obs)
        trees.flatten("next_obs", self.obs, next_obs, values)
        values = self.coded([*self.observations, *self.next_observations], values, partial_obs)
        return *values, *self.flatten_columns(reward, action, extras, partial=False)

    def flatten_columns(self, reward: Any, action: Any, extras: Any, partial: bool) -> list[Any]:
        values = [reward]
        trees.flatten("action", self.action, action, values, partial)
        trees.flatten("extras", self.extras, extras, values, partial)
        return self.coded(self.columns, values, partial)

    def table(self) -> Table | None:
        """Take it before reading rows whose texts are wanted."""
        return self.texts.table if self.texts else None

    def changing(self) -> contextlib.AbstractContextManager[Any]:
        """Hold it from `flatten` or `learn` until the rows are stored."""
        return self.texts or _NO_LOCK

    def learn(self, texts: Iterable[str]) -> None:
        if self.texts:
            self.texts.learn(texts)

    def coded(self, slots: Sequence[Slot], values: list[Any], partial: bool = False) -> list[Any]:
        for i, slot in enumerate(slots if self.is_coded else ()):
            if partial and values[i] is None:
                continue
            if self.texts and slot.is_text:
                values[i] = self.texts.encode(slot.name, values[i])
            elif slot.is_bfloat16 and bfloat16.is_type_of(values[i]):
                values[i] = bfloat16.bits_of(values[i])
            elif slot.is_bfloat16:
                array = numeric_array(slot.name, values[i])
                values[i] = bfloat16.rounded(slot.name, array, slot.may_round)
        return values
