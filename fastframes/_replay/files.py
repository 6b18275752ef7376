"""A buffer's file. docs/file-format.md has the layout."""

import io
import json
import os
from typing import NamedTuple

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
    content: Content | None


def write(file: io.BufferedIOBase, state: State) -> None:
    options, seed, content = state
    metadata = {
        "options": options.to_json(),
        "seed": None if content else seed,
        "fields": content and content.schema.to_json(),
    }
    _core.write_file(file.write, json.dumps(metadata).encode(), content.core if content else None)


def read(file: io.BufferedIOBase, name: str) -> State:
    with refusing(name):
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        reader = _core.FileReader(file.readinto, size)
        options, seed, schema = _parse(reader.metadata())
        content = Content(schema, _core.Core(schema.plan(options), 0, reader)) if schema else None
        reader.finish()
    return State(options, seed, content)


def _parse(text: bytes) -> tuple[Options, int, Schema | None]:
    with parsing_description():
        metadata = json.loads(text)
        options = Options.from_json(metadata["options"])
        if metadata["fields"] is None:
            return options, integer("seed", metadata["seed"], 0, 2**64 - 1), None
        return options, 0, Schema.from_json(metadata["fields"])
