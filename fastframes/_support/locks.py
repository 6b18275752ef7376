"""Locks that a forked child and a signal's handler can take."""

import os
import threading
import weakref

_LONGEST_WAIT = 5.0  # seconds that a fork waits for a lock's holder, who may be waiting for it


class Guard:
    """Use it as `with guard.lock:`.

    The lock is reentrant, since a signal's handler runs in the thread that it interrupts. A fork
    waits for it, so that the child does not find what it guards half changed.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        _ALL.add(weakref.ref(self, _ALL.discard))


# Not a WeakSet, which cannot be listed while another thread adds to it.
_ALL: set[weakref.ref[Guard]] = set()
_forking = threading.local()


def _guards() -> list[Guard]:
    return [guard for reference in _ALL.copy() if (guard := reference())]


def _take_all() -> None:
    _forking.held = []
    for guard in _guards():
        if guard.lock.acquire(timeout=_LONGEST_WAIT):
            _forking.held.append(guard.lock)


def _release_all() -> None:
    for lock in vars(_forking).pop("held", ()):
        lock.release()


def _renew_all() -> None:
    _release_all()
    for guard in _guards():  # A thread that held one does not exist in the child.
        guard.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_renew_all)
