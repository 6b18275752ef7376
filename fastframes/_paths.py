"""The rules for every path that a user gives."""

import os
import re
from typing import Any

Pathlike = str | os.PathLike[str]


def expanded(path: Pathlike) -> str:
    """`path` with a leading `~` as the home folder."""
    return os.path.expanduser(os.fsdecode(path))


def file_to_write(path: Pathlike) -> str:
    """Like `expanded`, but a path that is spelled as a folder is refused."""
    text = expanded(path)
    if os.path.basename(text) in ("", ".", ".."):
        raise IsADirectoryError(
            f"cannot write to {os.fsdecode(path)!r}: it names a folder, so add a file's name"
        )
    return text


def natural_order(name: str) -> list[Any]:
    """A sort key that puts "demo_2" before "demo_10"."""
    parts = re.split(r"([0-9]+)", name)
    return [[int(part) if i % 2 else part for i, part in enumerate(parts)], name]
