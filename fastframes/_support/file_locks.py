"""A lock on a file, which ends with its descriptor or its process. Readers are not held up."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator

_TRIES, _PAUSE = 10, 0.01  # Those who replace a file hold its lock for a moment.

if sys.platform == "win32":
    import msvcrt

    def _try(descriptor: int, is_shared: bool) -> bool:  # It has no shared locks.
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

    def _try(descriptor: int, is_shared: bool) -> bool:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


def lock(descriptor: int, is_shared: bool = False) -> bool:
    """False if another descriptor keeps the lock."""
    for _ in range(_TRIES):
        if _try(descriptor, is_shared):
            return True
        time.sleep(_PAUSE)
    return False


@contextlib.contextmanager
def keeping_out(path: str) -> Iterator[bool]:
    """Whether the file is free. If so, nobody takes its lock and writes on while it is replaced."""
    with contextlib.ExitStack() as closing:
        is_free = True
        if os.path.isfile(path):
            with contextlib.suppress(OSError):  # No writer could open or lock it either.
                is_free = lock(closing.enter_context(open(path, "rb+")).fileno(), is_shared=True)
        if sys.platform == "win32":  # It replaces no file that anybody has open.
            closing.close()
        yield is_free
