"""Writing a buffer file of any size, whose frames go to the disk as they come."""

import contextlib
import os
from collections.abc import Iterator

from fastframes._paths import Pathlike
from fastframes._replay import _core, files
from fastframes._replay.buffer import ReplayBuffer


@contextlib.contextmanager
def writing(path: Pathlike) -> Iterator[ReplayBuffer]:
    """A buffer to add to, which is the file at `path` once the block has ended without an error."""
    # Windows maps only what a file already has, and cannot shorten a mapped file afterwards. So
    # there the frames wait in temporary files beside it.
    is_in_place = os.name == "posix"
    with files.replacing(path) as file:
        if is_in_place:
            buffer = ReplayBuffer(_core.MAX_HELD)
            buffer._options.spill_file = file.fileno()
        else:
            buffer = ReplayBuffer(_core.MAX_HELD, spill=os.path.dirname(os.path.realpath(path)))
        yield buffer
        files.write(file, buffer._state(), has_spilled_frames=is_in_place)
