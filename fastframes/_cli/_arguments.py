"""Argument types for argparse."""

import argparse
from collections.abc import Callable


def integer(lowest: int, highest: int = 2**63 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            value = int(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"must be a whole number, not {text!r}") from None
        if value < lowest:
            raise argparse.ArgumentTypeError(f"must be at least {lowest:,}, not {value:,}")
        if value > highest:
            raise argparse.ArgumentTypeError(f"must be at most {highest:,}, not {value:,}")
        return value

    return parse


def picture_size(text: str) -> tuple[int, int]:
    height, x, width = text.lower().partition("x")
    if not x:
        raise argparse.ArgumentTypeError(f"must be HEIGHTxWIDTH, such as 128x160, not {text!r}")
    side = integer(1, 16384)
    return side(height), side(width)
