"""A buffer's file. docs/file-format.md has the layout."""

import contextlib
import dataclasses
import io
import json
import os
from collections.abc import Iterator
from typing import Any

from fastframes._paths import Pathlike, file_to_write
from fastframes._replay import _core
from fastframes._replay.formats.damage import parsing_description, refusing
from fastframes._replay.schema.content import Content, State
from fastframes._replay.schema.options import Options
from fastframes._replay.schema.schema import Schema
from fastframes._replay.schema.texts import checked_texts
from fastframes._support import atomic
from fastframes._support.arguments import integer

_MAGIC = b"\x89FFRB"


class _FileInTheWay(FileExistsError, ValueError):
    """A refusal, which is also what `open` raises for a file that must not be replaced."""


def is_ours(path: Pathlike) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def require_replaceable(path: Pathlike) -> None:
    target = file_to_write(path)
    if os.path.isfile(target) and os.path.getsize(target) and not is_ours(target):
        raise _FileInTheWay(
            f"cannot write to {os.fsdecode(path)!r}: it exists, and is no fastframes file. Pass "
            "another path, or delete it first"
        )


@contextlib.contextmanager
def replacing(path: Pathlike) -> Iterator[io.BufferedIOBase]:
    """A new file for `path`, which may take the place of an empty file or of one of ours."""
    require_replaceable(path)
    with atomic.replacing(path) as file:
        yield file
        require_replaceable(path)  # Writing can take hours.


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
        metadata = {
            "options": options.to_json(),
            "seed": None if content else seed,
            "seeded": is_seeded,
            "fields": content and content.schema.to_json(),
        }
        return json.dumps(metadata | ({"texts": table.all_texts()} if table else {})).encode()

    _core.write_file(file, describe, content.core if content else None, has_spilled_frames)


def read(file: io.BufferedIOBase, name: str, **changes: Any) -> State:
    """`changes` are options to have in place of the saved ones."""
    return _read(file, name, None, changes)[0]


def opened(path: str, **changes: Any) -> tuple[State, int]:
    """Like `read`, but the frames stay in the file. It also gives a checksum of the whole."""
    with open(path, "rb") as file:
        return _read(file, f"the file {path!r}", path, changes)


def _read(
    file: io.BufferedIOBase, name: str, kept_in: str | None, changes: dict[str, Any]
) -> tuple[State, int]:
    with refusing(name):
        size = file.seek(0, os.SEEK_END)
        reader = _core.FileReader(file, size)
        saved, seed, is_seeded, schema = _parse(reader.metadata())
        options, content = dataclasses.replace(saved, **changes), None
        if schema:
            drops_priorities = saved.alpha is not None and options.alpha is None
            source = file.fileno() if kept_in else -1, size, os.fsencode(kept_in or "")
            loading = _core.Loading(saved.capacity, drops_priorities, *source)
            content = Content(schema, _core.Core(schema.plan(options), reader, loading))
        return State(options, seed, is_seeded, content), reader.finish()


def _parse(text: bytes) -> tuple[Options, int, bool, Schema | None]:
    with parsing_description():
        metadata = json.loads(text)
        options = Options.from_json(metadata["options"])
        is_seeded = bool(metadata.get("seeded", True))  # Versions 1 and 2 do not say.
        if metadata["fields"] is None:
            return options, integer("seed", metadata["seed"], 0, 2**64 - 1), is_seeded, None
        schema = Schema.from_json(metadata["fields"], options.dtypes)
        schema.learn(checked_texts(metadata.get("texts", [])))
        return options, 0, is_seeded, schema
