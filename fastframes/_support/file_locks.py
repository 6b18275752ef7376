"""A lock on a file, which ends with its descriptor or its process. Readers are not held up."""

import contextlib
import os
import sys
import time

_TRIES, _PAUSE = 10, 0.01  # `is_locked` holds the lock for a moment.

if sys.platform == "win32":
    import msvcrt

    def _try(descriptor: int) -> bool:
        os.lseek(descriptor, 1 << 60, os.SEEK_SET)  # Windows lets nobody else read a locked byte.
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        finally:
            os.lseek(descriptor, 0, os.SEEK_SET)
        return True

else:
    import fcntl

    def _try(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


def lock(descriptor: int) -> bool:
    """False if another descriptor keeps the lock."""
    for _ in range(_TRIES):
        if _try(descriptor):
            return True
        time.sleep(_PAUSE)
    return False


def is_locked(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb+") as file:
        return not lock(file.fileno())
    return False
