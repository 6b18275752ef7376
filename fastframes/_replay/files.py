"""A buffer's file. docs/file-format.md has the layout."""

import contextlib
import io
import json
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from fastframes._replay import _core
from fastframes._replay.arguments import integer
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
    try:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        reader = _core.FileReader(file.readinto, size)
        options, seed, schema = _parse(reader.metadata())
        content = Content(schema, _core.Core(schema.plan(options), 0, reader)) if schema else None
        reader.finish()
    except _core.FormatError as error:
        raise ValueError(f"{name} {error}") from None
    return State(options, seed, content)


def _parse(text: bytes) -> tuple[Options, int, Schema | None]:
    try:
        metadata = json.loads(text)
        options = Options.from_json(metadata["options"])
        if metadata["fields"] is None:
            return options, integer("seed", metadata["seed"], 0, 2**64 - 1), None
        return options, 0, Schema.from_json(metadata["fields"])
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise _core.FormatError(f"is damaged: its description is invalid ({error})") from None


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[io.BufferedIOBase]:
    """A new file that takes the place of `path` only once it is whole and on disk."""
    target = os.path.realpath(os.fsdecode(path))
    folder, name = os.path.split(target)
    mode = None
    with contextlib.suppress(FileNotFoundError):
        mode = os.stat(target).st_mode
    if mode is not None and not stat.S_ISREG(mode):
        kind = IsADirectoryError if stat.S_ISDIR(mode) else OSError
        raise kind(f"cannot save to {os.fsdecode(path)!r}: it exists and is not a regular file")
    temporary = os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if mode is not None:
                os.chmod(temporary, stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno is not None:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    with contextlib.suppress(OSError):  # Not every system can sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
