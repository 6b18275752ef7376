"""Writing a buffer file of any size, whose frames go to the disk as they come."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from fastframes._paths import Pathlike
from fastframes._replay import _core
from fastframes._replay.formats import files
from fastframes._replay.schema.content import Content
from fastframes._replay.schema.schema import Schema
from fastframes._replay.stores.buffer import ReplayBuffer


class FileBuffer(ReplayBuffer):
    """Takes steps as a recorded dataset has them, whatever they look like."""

    def add_recorded(self, rows: dict[str, Any], ends_lack_next_obs: bool) -> None:
        """`rows` are arguments of `add_batch`, which go on from those before."""
        parts = rows["obs"], rows["action"], rows["reward"], rows["next_obs"], rows["extras"]
        controls = rows["terminated"], rows["truncated"], 0, None, rows.get("discounts")
        self._add_rows(*parts, controls, None, ends_lack_next_obs)

    def _new_content(self, schema: Schema) -> Content:
        content = super()._new_content(schema)
        content.core.trust_adds()
        return content


@contextlib.contextmanager
def writing(path: Pathlike, metadata: dict[str, Any] | None = None) -> Iterator[FileBuffer]:
    """A buffer to add to, which is the file at `path` once the block has ended without an error."""
    # Windows maps only what a file already has, and cannot shorten a mapped file afterwards. So
    # there the frames wait in temporary files beside it.
    is_in_place = os.name == "posix"
    with files.replacing(path) as file:
        if is_in_place:
            buffer = FileBuffer(_core.MAX_HELD)
            buffer._options.spill_file = file.fileno()
        else:
            buffer = FileBuffer(_core.MAX_HELD, spill=os.path.dirname(os.path.realpath(path)))
        buffer._options.metadata = metadata or {}
        yield buffer
        files.write(file, buffer._state(), has_spilled_frames=is_in_place)
