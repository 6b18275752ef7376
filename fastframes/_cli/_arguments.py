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
