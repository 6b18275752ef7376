"""Letting Ctrl-C stop a long native call.

Python runs a signal's handler only between its own instructions. But as the signal arrives it can
write a byte to a pipe, and the core looks at that pipe now and then.
"""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

NO_PIPE = -1
_T = TypeVar("_T")


def interruptible(call: Callable[[int], _T]) -> _T:
    """Run `call(pipe)`, which raises `InterruptedError` and changes nothing if the pipe has a byte.

    If the signal's handler raises, so does this. If not, the call is made again, to its end.
    """
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        return call(NO_PIPE)
    read, write = os.pipe()
    earlier = None
    try:
        os.set_blocking(read, False)
        os.set_blocking(write, False)
        earlier = signal.set_wakeup_fd(write, warn_on_full_buffer=False)
        with contextlib.suppress(InterruptedError):
            return call(read)
    finally:
        if earlier is not None:
            signal.set_wakeup_fd(earlier)
        if earlier is not None and earlier != NO_PIPE:  # It is asyncio's, which needs the bytes.
            with contextlib.suppress(OSError):
                os.write(earlier, os.read(read, 4096))
        os.close(read)
        os.close(write)
    return call(NO_PIPE)
