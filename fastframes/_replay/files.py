"""A buffer's file. docs/file-format.md has the layout."""

import dataclasses
import io
import json
import os
from typing import Any, NamedTuple

from fastframes._replay import _core
from fastframes._replay.arguments import integer
from fastframes._replay.damage import parsing_description, refusing
from fastframes._replay.options import Options
from fastframes._replay.schema import Schema


class Content(NamedTuple):
    """What a buffer has from its first add on."""

    schema: Schema
    core: _core.Core


class State(NamedTuple):
    options: Options
    seed: int  # counts only until there is content
    is_seeded: bool  # by the user
    content: Content | None


def write(file: io.BufferedIOBase, state: State) -> None:
    options, seed, is_seeded, content = state
    metadata = {
        "options": options.to_json(),
        "seed": None if content else seed,
        "seeded": is_seeded,
        "fields": content and content.schema.to_json(),
    }
    _core.write_file(file.write, json.dumps(metadata).encode(), content.core if content else None)


def read(file: io.BufferedIOBase, name: str, **changes: Any) -> State:
    """`changes` are options to have in place of the saved ones."""
    with refusing(name):
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        reader = _core.FileReader(file.readinto, size)
        saved, seed, is_seeded, schema = _parse(reader.metadata())
        options, content = dataclasses.replace(saved, **changes), None
        if schema:
            content = Content(schema, _core.Core(schema.plan(options), reader, saved.capacity))
        reader.finish()
    return State(options, seed, is_seeded, content)


def _parse(text: bytes) -> tuple[Options, int, bool, Schema | None]:
    with parsing_description():
        metadata = json.loads(text)
        options = Options.from_json(metadata["options"])
        is_seeded = bool(metadata.get("seeded", True))  # Versions 1 and 2 do not say.
        if metadata["fields"] is None:
            return options, integer("seed", metadata["seed"], 0, 2**64 - 1), is_seeded, None
        return options, 0, is_seeded, Schema.from_json(metadata["fields"], options.dtypes)
