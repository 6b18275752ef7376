"""A random number that tells this process from any other, a forked child included."""

import os
import sys

from fastframes._support.arguments import random_state

_identity = random_state(None)


def process_identity() -> int:
    # What a spawned child imports and unpickles before it starts is a copy of its parent's.
    if (module := sys.modules.get("multiprocessing.process")) and getattr(
        module.current_process(), "_inheriting", False
    ):
        return 0
    return _identity


def _renew() -> None:
    global _identity
    _identity = random_state(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)
