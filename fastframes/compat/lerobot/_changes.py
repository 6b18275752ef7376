"""Telling that a source file has changed, without reading it."""

import hashlib
import json
import os
from typing import Any


def state_of(path: str) -> list[Any]:
    """No tool can put a file's `st_ctime` back, so every change gives another state."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):  # LeRobot says why, if it needs the file.
        return [path]
    return [path, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def digest(value: Any) -> str:
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=10).hexdigest()
