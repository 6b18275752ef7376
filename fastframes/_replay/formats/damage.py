"""Errors for bytes from outside: files, packets and compressed batches."""

import contextlib
from collections.abc import Iterator

from fastframes._replay._core import FormatError, Unsuited


class DamageError(ValueError):
    """The bytes are not what any writer gives."""


@contextlib.contextmanager
def refusing(name: str) -> Iterator[None]:
    """Give a `FormatError`, whose message has no subject, `name` as one."""
    try:
        yield
    except FormatError as error:
        kind = ValueError if isinstance(error, Unsuited) else DamageError
        raise kind(f"{name} {error}") from None


@contextlib.contextmanager
def parsing_description() -> Iterator[None]:
    """Whatever goes wrong with JSON from outside is damage."""
    try:
        yield
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise FormatError(f"is damaged: its description is invalid ({error})") from None
