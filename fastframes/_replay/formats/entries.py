"""Reading the entries that a `DatasetWriter` has appended to a file."""

import functools
import json
import os
import sys
from collections.abc import Callable

from fastframes._replay import _core
from fastframes._replay.formats import metadata, packets
from fastframes._replay.formats.damage import parsing_description
from fastframes._replay.schema.content import Content
from fastframes._replay.schema.schema import Schema

ALL = sys.maxsize
_UNREADABLE = "is damaged: an episode's index cannot be read"
_ADVICE = "`fastframes inspect --check` says which episodes are hurt, and can save the rest"


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def follow(
    path: str,
    offset: int,
    *,
    leaves_frames: bool,
    loading: _core.Loading | None = None,
    number: int = 0,
    skips_damage: bool = False,
) -> _core.Follower:
    """Files that are read together each need a `number` from 1 on, which parts their streams."""
    name = os.fsencode(path)
    return _core.Follower(offset, name, loading, leaves_frames, number << 32, skips_damage)


def take(
    follower: _core.Follower,
    descriptor: int,
    content_for: Callable[[bytes], Content],
    limit: int = ALL,
) -> None:
    """Add the next entries, up to `limit` in all, to what `content_for` gives for their fields."""
    try:
        while (fields := follower.peek(descriptor, limit)) is not None:
            schema, core = content_for(fields)
            order_of = functools.partial(packets.order_of, schema)
            learn = functools.partial(_learn, schema)
            follower.take(descriptor, limit, core, order_of, fields, learn)
    except _core.Unsuited:
        raise
    except _core.FormatError as error:
        cause = str(error) if str(error).startswith("is damaged") else _UNREADABLE
        raise _core.FormatError(f"{cause}. {_ADVICE}") from None


def new_metadata(follower: _core.Follower) -> metadata.Metadata:
    """That of the entries which it has passed since the last call."""
    found: metadata.Metadata = {}
    with parsing_description():
        for text in follower.take_metadata():
            found |= metadata.stored(json.loads(text))
    return found


def _learn(schema: Schema, texts: list[bytes]) -> None:
    with parsing_description():
        schema.learn([text.decode("utf-8", "surrogatepass") for text in texts])
