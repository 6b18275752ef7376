"""Argument types for argparse."""

import argparse
import contextlib
from collections.abc import Callable
from typing import Any

from fastframes._support import arguments


def integer(*limits: int) -> Callable[[str], int]:
    """`limits` are the lowest value and, if there is one, the highest."""

    def parse(text: str) -> int:
        value: object = text
        with contextlib.suppress(ValueError):
            value = int(text)
        try:
            return arguments.integer("", value, *limits)
        except (TypeError, ValueError) as error:
            raise argparse.ArgumentTypeError(str(error).strip()) from None

    return parse


def picture_size(text: str) -> tuple[int, int]:
    height, x, width = text.lower().partition("x")
    if not x:
        raise argparse.ArgumentTypeError(f"must be HEIGHTxWIDTH, such as 128x160, not {text!r}")
    side = integer(1, 16384)
    return side(height), side(width)


def keyed_picture_size(text: str) -> tuple[str | None, tuple[int, int]]:
    """From "HxW" or "KEY=HxW"."""
    key, equals, size = text.rpartition("=")
    return key if equals else None, picture_size(size)


def add_resize(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--resize",
        metavar="[KEY=]HxW",
        type=keyed_picture_size,
        action="append",
        help="scale every image to this size, or only KEY; repeat it for more keys",
    )


def sizes_of(parsed: argparse.Namespace) -> Any:
    """What `add_resize` was given, as the argument `resize`."""
    sizes = dict(parsed.resize or ())
    if None in sizes and len(sizes) > 1:
        raise ValueError("--resize takes either one HxW for every image, or KEY=HxW for each key")
    return sizes.get(None, sizes or None)


def byte_count(text: str) -> int:
    try:
        return arguments.integer("", int(float(text)), 0)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"must be bytes, such as 50e9, not {text!r}") from None
