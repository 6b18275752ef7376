"""The `fastframes` command.

Each module of `_COMMANDS` has `register(subparsers)`, which adds its parser and sets `run`, a
function of the parsed arguments. Such a module imports optional libraries only inside `run`.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

from fastframes import __version__
from fastframes._cli._tracebacks import users_traceback
from fastframes._convert.errors import printable

_COMMANDS = ("measure", "inspect", "convert", "lerobot_train", "train", "tune", "evaluate", "plot")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="fastframes", description="Frame storage for pixel-based reinforcement learning."
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name in _COMMANDS:
        importlib.import_module(f"{__name__}.{name}").register(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = make_parser()
    arguments, others = parser.parse_known_args(argv)
    if hasattr(arguments, "others"):
        arguments.others = others
    elif others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    try:
        arguments.run(arguments)
    except (ValueError, TypeError, OSError, ImportError, MemoryError, FloatingPointError) as error:
        if getattr(arguments, "runs_users_code", False):
            # The error's own text is spelled out first, so that its newlines start no lines.
            lines = users_traceback(error).replace(str(error), printable(str(error))).split("\n")
            print(*map(printable, lines), sep="\n", end="", file=sys.stderr)
        print(f"fastframes: error: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
