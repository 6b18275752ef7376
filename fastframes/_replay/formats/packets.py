"""What packets and compressed batches say about themselves. docs/file-format.md has the layout."""

import contextlib
import functools
import json
from typing import Any, NamedTuple

import numpy as np

from fastframes._replay import _core
from fastframes._replay.formats.damage import parsing_description, refusing
from fastframes._replay.schema.schema import PARTS, Schema
from fastframes._replay.schema.slots import Slot
from fastframes._replay.schema.texts import checked_texts
from fastframes._support import bfloat16, trees

Order = tuple[list[int], list[int]]


class PacketHeader(NamedTuple):
    writer: int
    number: int
    steps: int


def peek(packet: Any) -> PacketHeader:
    """A packet's header. The rest of it is not checked."""
    with refusing("the packet"):
        return PacketHeader(*_core.packet_header(as_bytes("packet", packet))[:3])


def as_bytes(name: str, value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    try:
        return bytes(memoryview(value))
    except TypeError:
        raise TypeError(f"{name} must be bytes, but is {type(value).__name__}") from None


def as_buffer(name: str, value: Any) -> bytes | memoryview:
    """Like `as_bytes`, with no copy of what is contiguous already."""
    with contextlib.suppress(TypeError):
        if (view := memoryview(value)).c_contiguous:
            return view
    return as_bytes(name, value)


def description_in(fields: bytes) -> bytes:
    """Without the texts that may follow it."""
    return fields.partition(b"\n")[0]


def texts_in(fields: bytes) -> list[str]:
    with parsing_description():
        texts = json.loads(fields.partition(b"\n")[2] or "[]")
    return checked_texts(texts)


def stored_schema(fields: bytes, dtypes: Any = None) -> Schema:
    """The schema as it is described. `dtypes` only says which fields may round."""
    with parsing_description():
        return Schema.from_json(json.loads(description_in(fields)), dtypes)


def schema_of(fields: bytes, dtypes: Any = None) -> Schema:
    """The schema that a first add of such steps would give, under the option `dtypes`."""
    schema = stored_schema(fields)
    if dtypes is None:
        return schema

    def blank(_: trees.Path, slot: Slot) -> Any:
        zeros = np.broadcast_to(np.zeros((), str if slot.is_text else slot.dtype), slot.shape)
        return bfloat16.from_bits(zeros.copy()) if slot.is_bfloat16 else zeros

    step = {part: trees.convert(part, getattr(schema, part), blank) for part in PARTS}
    return Schema.infer(step, False, dtypes)


def order_of(own: Schema, fields: bytes) -> Order | None:
    """Where each of a sender's observations and columns is among `own`, or None if in its place."""
    fields = description_in(fields)
    return None if fields == own.description else _reorder(own.description, fields)


def _reorder(own_fields: bytes, fields: bytes) -> Order:
    small = len(own_fields) + len(fields) < 1 << 16
    return (_cached_order if small else _find_order)(own_fields, fields)


def _find_order(own_fields: bytes, fields: bytes) -> Order:
    own, sent = schema_of(own_fields), schema_of(fields)
    slots: list[Slot] = []
    for part in PARTS:
        ours, theirs = getattr(own, part), getattr(sent, part)
        if _types(ours) != _types(theirs):
            raise _core.Unsuited(
                f"has {part} {_types(theirs)}, but this buffer holds {_types(ours)}. Nothing is "
                "cast on the way, so both must have the same shapes and dtypes"
            )
        if _types(ours):
            trees.flatten(part, theirs, ours, slots)
    places = {
        id(slot): i for each in (own.observations, own.columns) for i, slot in enumerate(each)
    }
    order = [places[id(slot)] for slot in slots]
    return order[: len(own.observations)], order[len(own.observations) :]


_cached_order = functools.lru_cache(64)(_find_order)


def _types(tree: Any) -> Any:
    return (
        trees.convert(
            "",
            tree,
            lambda _, slot: f"{slot.type_name if slot.is_coded else slot.dtype}{list(slot.shape)}",
        )
        or None
    )
