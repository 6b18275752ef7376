"""The state of an iterator: where it is, and what it must be given again to go on from there."""

import contextlib
import dataclasses
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastframes._replay.reading.read import BOUNDARIES, Ids, Read
from fastframes._replay.reading.selection import raw_arrays
from fastframes._replay.schema.content import Content
from fastframes._support.arguments import integer

_VERSION = 1
_LONGEST_TEXT = 100
_FRAMES_COMPARED, _ROWS_COMPARED = 8, 256


class Place(NamedTuple):
    """Where an iterator is before one of its batches. Each kind of iterator uses some of these."""

    seed: int  # the state of its generator, or what its orders and windows follow from
    epoch: int = 0
    batch: int = 0  # how many of the epoch's, or of the sampler's, came before
    first: int = 0  # with `end`, the ids that were held when the epoch began
    end: int = 0
    check: int = 0  # a checksum of the epoch's order, or of the sampler's batch before


@dataclasses.dataclass(frozen=True, slots=True)
class Identity:
    """What two iterators must have in common for one to go on from the other."""

    arguments: Callable[[], dict[str, Any]]
    data: Callable[[], list[dict[str, int]]]  # `fingerprint` of each source

    def state_at(self, place: Place) -> dict[str, Any]:
        arguments = {name: _text_of(value) for name, value in self.arguments().items()}
        data = self.data()
        if place.end and place.first != data[0]["first"]:
            raise ValueError(
                "the buffer has dropped rows since this epoch began, so no other iterator could "
                "finish it. Take the state between two epochs, or iterate over a subset"
            )
        return {"version": _VERSION, "arguments": arguments, "data": data, "place": place._asdict()}

    def place_in(self, state: Any) -> Place:
        ours = self.state_at(Place(0))
        if not isinstance(state, Mapping):
            kind = type(state).__name__
            raise TypeError(f"state must be what an iterator's state_dict() gave, but is a {kind}")
        try:
            version, arguments, data = state["version"], dict(state["arguments"]), state["data"]
            if version != _VERSION:
                raise ValueError(f"its version is {version!r}, but this release reads {_VERSION}")
            numbers = (integer(n, state["place"][n], 0, 2**64 - 1) for n in Place._fields)
            place, counts = Place(*numbers), [integer("rows", each["rows"], 0) for each in data]
        except (TypeError, ValueError, LookupError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"state must be what an iterator's state_dict() gave, but {cause}"
            ) from None
        for name, text in ours["arguments"].items():
            if arguments.get(name) != text:
                raise ValueError(
                    f"the state is of an iterator with {name}={arguments.get(name)}, but this one "
                    f"has {name}={text}"
                )
        if list(data) != ours["data"]:
            then, now = sum(counts), sum(each["rows"] for each in ours["data"])
            raise ValueError(
                "the state is of an iterator over other data: "
                + (f"that had {then:,} rows, and this has {now:,}" if then != now else "")
                + ("it has as many rows, but their ids or values differ" if then == now else "")
            )
        return place


def arguments_of(read: Read) -> dict[str, Any]:
    """By the names that `batches` has for them. `beta` is left out, since it may be a schedule."""
    among = read.among if isinstance(read.among, tuple) else (read.among,)
    return {
        "length": read.length or None,
        "boundary": BOUNDARIES[read.boundary] if read.length else None,
        "n_step": read.n_step,
        "gamma": read.gamma,
        "next_obs": "last" if read.has_only_last_next_obs else "as in fields",
        "fields": read.fields,
        "offsets": read.offsets or None,
        "transform": read.transform,
        "among": [each and f"checksum {zlib.crc32(each.ids().data)}" for each in among],
    }


def fingerprint(content: Content | None, names: Ids | None) -> dict[str, int]:
    """It takes a few rows that are spread evenly, so its cost hardly grows with the data."""
    while content:
        with contextlib.suppress(KeyError):  # Another thread's add has dropped a row.
            first, end = content.core.id_range()
            checksum = 0 if names is None else zlib.crc32(names.data)
            parts = ("action", "reward", "terminated", "truncated"), ("obs", "next_obs", "extras")
            for fields, count in zip(parts, (_ROWS_COMPARED, _FRAMES_COMPARED), strict=True):
                steps = np.arange(min(count, end - first), dtype=np.int64)
                ids = first + steps * (end - first - 1) // max(len(steps) - 1, 1)
                for array in raw_arrays(content, fields, ids).values():
                    checksum = zlib.crc32(array.tobytes(), checksum)
            return {"first": first, "rows": end - first, "checksum": checksum}
    return {"first": 0, "rows": 0, "checksum": 0}


def _text_of(value: Any) -> str:
    text = repr(value)
    if len(text) <= _LONGEST_TEXT:
        return text
    return f"{text[:_LONGEST_TEXT]}... (checksum {zlib.crc32(text.encode(errors='replace'))})"
