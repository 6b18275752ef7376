"""Errors that are safe to show. Names come from files, and may hold any character."""

import contextlib
from collections.abc import Iterator


def printable(text: str) -> str:
    """`text` with its escape codes, newlines and other control characters spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


@contextlib.contextmanager
def spelled_out() -> Iterator[None]:
    """Make the message of an error printable."""
    try:
        yield
    except Exception as error:
        if str(error).isprintable():
            raise
        error.args = (printable(str(error)),)
        raise error from None  # A traceback would show the same names in its causes.
