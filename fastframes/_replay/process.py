"""A random number that tells this process from any other, a forked child included."""

import os

from fastframes._replay.arguments import random_state

_identity = random_state(None)


def process_identity() -> int:
    return _identity


def _renew() -> None:
    global _identity
    _identity = random_state(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)
