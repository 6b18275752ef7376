"""Writing a buffer file of any size, whose frames go to the disk as they come."""

import contextlib
from collections.abc import Iterator

from fastframes._paths import Pathlike
from fastframes._replay import _core, files
from fastframes._replay.atomic import replacing
from fastframes._replay.buffer import ReplayBuffer


@contextlib.contextmanager
def writing(path: Pathlike) -> Iterator[ReplayBuffer]:
    """A buffer to add to, which is the file at `path` once the block has ended without an error."""
    with replacing(path) as file:
        buffer = ReplayBuffer(_core.MAX_HELD)
        buffer._options.spill_file = file.fileno()
        yield buffer
        files.write(file, buffer._state(), has_spilled_frames=True)
