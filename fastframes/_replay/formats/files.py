"""A buffer's file. docs/file-format.md has the layout."""

import contextlib
import dataclasses
import io
import json
import os
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from fastframes._paths import Pathlike, expanded, file_to_write
from fastframes._replay import _core
from fastframes._replay.formats import entries, metadata, packets
from fastframes._replay.formats.damage import DamageError, parsing_description, refusing
from fastframes._replay.schema.content import Content, State
from fastframes._replay.schema.options import Options
from fastframes._replay.schema.schema import Schema
from fastframes._replay.schema.texts import checked_texts
from fastframes._support import atomic, file_locks
from fastframes._support.arguments import integer

_MAGIC = b"\x89FFRB"
_HEADER_SIZE, _BLOCK, _FRAMES_MARK = 16, struct.Struct("<II"), 2**31


class _FileInTheWay(FileExistsError, ValueError):
    """A refusal, which is also what `open` raises for a file that must not be replaced."""


class _FileInUse(BlockingIOError, ValueError):
    """A refusal, which is also what a lock that is taken raises."""


class Base(NamedTuple):
    """The saved buffer that a file starts with. A `DatasetWriter`'s entries may follow."""

    state: State
    checksum: int
    end: int
    version: int
    has_priorities: bool
    loading: _core.Loading


def is_ours(path: Pathlike) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def in_use(path: Pathlike) -> OSError:
    return _FileInUse(
        f"cannot write to {os.fsdecode(path)!r}: a DatasetWriter has it open. Close that one, or "
        "give each writer its own file in one folder, which Dataset.open reads as one"
    )


def require_ours(path: Pathlike) -> None:
    """Raise if writing there would spoil a file of another kind."""
    target = file_to_write(path)
    if os.path.isfile(target) and os.path.getsize(target) and not is_ours(target):
        raise _FileInTheWay(
            f"cannot write to {os.fsdecode(path)!r}: it exists, and is no fastframes file. Pass "
            "another path, or delete it first"
        )


def require_replaceable(path: Pathlike) -> None:
    with _replaceable(path):
        pass


@contextlib.contextmanager
def replacing(path: Pathlike) -> Iterator[io.BufferedIOBase]:
    """A new file for `path`, which may take the place of an empty file or of a saved one."""

    def rename(written: str, target: str) -> None:
        try:
            atomic.rename_new(written, target)
        except FileExistsError:
            with _replaceable(path):  # Writing can take hours.
                os.replace(written, target)

    require_replaceable(path)
    with atomic.replacing(path, rename) as file:
        yield file


@contextlib.contextmanager
def _replaceable(path: Pathlike) -> Iterator[None]:
    require_ours(path)
    with file_locks.keeping_out(target := file_to_write(path)) as is_free:
        if not is_free:
            raise in_use(path)
        if is_ours(target) and _has_grown(target):
            raise _FileInTheWay(
                f"cannot write to {os.fsdecode(path)!r}: that would erase the episodes which were "
                "recorded into it. Pass another path, or delete it first"
            )
        yield


def _has_grown(path: str) -> bool:
    """Whether a `DatasetWriter` has appended steps to it."""
    with open(path, "rb") as file:
        if _ends_with_its_blocks(file):
            return False
        try:
            end = read_base(file, path).end
        except DamageError:
            end = 0
        follower = entries.follow(path, end, leaves_frames=True, skips_damage=True)
        return follower.peek(file.fileno(), entries.ALL) is not None


def _ends_with_its_blocks(file: io.BufferedIOBase) -> bool:
    """As a saved file does. It goes by their lengths, so that a save need not load the old one."""
    size, place = file.seek(0, os.SEEK_END), _HEADER_SIZE
    while place + _BLOCK.size <= size:
        file.seek(place)
        length, _ = _BLOCK.unpack(file.read(_BLOCK.size))
        place += _BLOCK.size
        if length == 0:
            return place == size
        if length == _FRAMES_MARK:
            place = max(place, int.from_bytes(file.read(8), "little"))
        else:
            place += length
    return False


def refuse_steps(content: Content | None, path: Pathlike) -> None:
    if content and content.schema.holds_steps:
        raise ValueError(
            f"the file {os.fsdecode(path)!r} holds a StepBuffer's steps, and not transitions: "
            "open it with StepBuffer.load"
        )


def write(file: io.BufferedIOBase, state: State, has_spilled_frames: bool = False) -> None:
    options, seed, is_seeded, content = state
    table = content.schema.table() if content else None

    def describe() -> bytes:
        described: dict[str, Any] = {
            "options": options.to_json(),
            "seed": None if content else seed,
            "seeded": is_seeded,
            "fields": content and content.schema.to_json(),
        }
        described |= {"texts": table.all_texts()} if table else {}
        described |= {"metadata": options.metadata} if options.metadata else {}
        return json.dumps(described).encode()

    _core.write_file(file, describe, content.core if content else None, has_spilled_frames)


def read(file: io.BufferedIOBase, name: str, **changes: Any) -> State:
    """Bytes that `write` gave. `changes` are options to have in place of the saved ones."""
    with refusing(name):
        return _read(file, None, changes, may_grow=False).state


def load(path: Pathlike, leaves_frames: bool = False, **changes: Any) -> State:
    """All of a file, with what has been appended to it."""
    with open(path := expanded(path), "rb") as file, refusing(f"the file {path!r}"):
        kept_in = path if leaves_frames else None
        base = _read(file, kept_in, changes, may_grow=True)
        follower = entries.follow(path, base.end, leaves_frames=leaves_frames)
        state = base.state
        if "capacity" not in changes and _is_outgrown(state, follower, file.fileno()):
            del base, state
            changes = changes | {"capacity": _core.MAX_HELD, "max_bytes": None}
            state = _read(file, kept_in, changes, may_grow=True).state
        options, seed, is_seeded, content = state

        def content_for(fields: bytes) -> Content:
            nonlocal content
            if content is None:
                content = empty_content(fields, options)
                content.core.seed(seed, is_seeded)
            return content

        entries.take(follower, file.fileno(), content_for)
        options.metadata = options.metadata | entries.new_metadata(follower)
        return State(options, seed, is_seeded, content)


def read_base(file: io.BufferedIOBase, path: str, **changes: Any) -> Base:
    """Its frames stay in the file."""
    with refusing(f"the file {path!r}"):
        return _read(file, path, changes, may_grow=True)


def empty_content(fields: bytes, options: Options) -> Content:
    schema = packets.stored_schema(fields, options.dtypes)
    return Content(schema, _core.Core(schema.plan(options), None, None))


def _is_outgrown(state: State, follower: _core.Follower, descriptor: int) -> bool:
    """Whether the saved limits might drop some of what has been appended since."""
    if state.options.capacity == _core.MAX_HELD and state.options.max_bytes is None:
        return False
    try:
        steps = follower.count_steps(descriptor)
    except _core.FormatError:  # Reading them will say more.
        return False
    held = len(range(*state.content.core.id_range())) if state.content else 0
    return steps > 0 and (held + steps > state.options.capacity or bool(state.options.max_bytes))


def _read(
    file: io.BufferedIOBase, kept_in: str | None, changes: dict[str, Any], may_grow: bool
) -> Base:
    size = file.seek(0, os.SEEK_END)
    reader = _core.FileReader(file, size)
    saved, seed, is_seeded, schema = _parse(reader.metadata())
    options, content = dataclasses.replace(saved, **changes), None
    drops_priorities = saved.alpha is not None and options.alpha is None
    source = file.fileno() if kept_in else -1, size, os.fsencode(kept_in or "")
    loading = _core.Loading(saved.capacity, drops_priorities, *source)
    if schema:
        content = Content(schema, _core.Core(schema.plan(options), reader, loading))
    checksum = reader.finish(may_grow)
    state = State(options, seed, is_seeded, content)
    return Base(
        state, checksum, reader.offset(), reader.version(), saved.alpha is not None, loading
    )


def _parse(text: bytes) -> tuple[Options, int, bool, Schema | None]:
    with parsing_description():
        described = json.loads(text)
        options = Options.from_json(described["options"])
        options.metadata = metadata.stored(described.get("metadata", {}))
        is_seeded = bool(described.get("seeded", True))  # Versions 1 and 2 do not say.
        if described["fields"] is None:
            return options, integer("seed", described["seed"], 0, 2**64 - 1), is_seeded, None
        schema = Schema.from_json(described["fields"], options.dtypes)
        schema.learn(checked_texts(described.get("texts", [])))
        return options, 0, is_seeded, schema
