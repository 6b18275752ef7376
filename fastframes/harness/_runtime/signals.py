"""Stopping on request: Ctrl-C, and SIGTERM, which a cluster's scheduler sends."""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

_ECHO_SECONDS = 1  # A program that wraps this one may pass on a SIGTERM that both were sent.


def _is_ours_to_take(number: signal.Signals) -> bool:
    """A handler of the user's own stays, and an ignored signal stays ignored."""
    handler = signal.getsignal(number)
    from_ray = getattr(handler, "__module__", "").startswith("ray.")
    return from_ray or handler in (signal.SIG_DFL, signal.default_int_handler)


@contextlib.contextmanager
def _handling(handler: Callable[[int, Any], object], *numbers: signal.Signals) -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in filter(_is_ours_to_take, numbers):
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


def terminate_as_interrupt() -> contextlib.AbstractContextManager[None]:
    """For a block that handles Ctrl-C in its own way."""
    return _handling(lambda *_: signal.raise_signal(signal.SIGINT), signal.SIGTERM)


@contextlib.contextmanager
def deferred_interrupt(awaited: Callable[[], str]) -> Iterator[Callable[[], bool]]:
    """Hold the first request until the block ends, so that it never lands inside an update.

    The block gets a function that says whether a request has come.
    """
    first: float | None = None

    def interrupted() -> bool:
        return first is not None

    # The next signal can run this again at any line, so it must take no lock, as an `Event` would.
    def hold(number: int, _: object) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            # The signal may have come in the middle of a write, or from a terminal that is gone.
            with contextlib.suppress(RuntimeError, OSError):
                print(f"\nWaiting for {awaited()}. Ctrl-C again stops now.", file=sys.stderr)
        elif number == signal.SIGINT or time.monotonic() > first + _ECHO_SECONDS:
            raise KeyboardInterrupt

    try:
        with _handling(hold, signal.SIGINT, signal.SIGTERM):
            yield interrupted
    except ChildProcessError:
        if not interrupted():  # The signal also ends workers that are still starting.
            raise
    if interrupted():
        raise KeyboardInterrupt
