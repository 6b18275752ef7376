"""`fastframes convert`."""

import argparse
import os
from typing import Any

from fastframes._cli._arguments import add_resize, sizes_of
from fastframes._cli._text import size
from fastframes._convert.errors import printable
from fastframes._convert.flat import LAYOUTS
from fastframes._paths import expanded


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "convert",
        help="turn a recorded dataset into one file, or such a file into LeRobot's format",
        description="Turn another library's dataset, or videos or pictures, into one file. The "
        "kind of source is recognised from its files.",
    )
    add = parser.add_argument
    add("source", metavar="SOURCE", help="the dataset's folder or file")
    add("out", metavar="OUT", help="the file to write, such as demos.ffrb")
    add_resize(parser)
    add("--keys", metavar="KEY", nargs="+", action="extend", help="the obs and extras to keep")
    add("--layout", choices=LAYOUTS, help="how to read the rows of arrays that don't show it")
    add("--to", choices=["lerobot"], help="write a fastframes SOURCE as a folder of this format")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from fastframes._convert.conversion import export, write

    out = arguments.out
    given = arguments.source, out, sizes_of(arguments), arguments.keys, arguments.layout
    episodes, steps = export(*given, arguments.to) if arguments.to else write(*given, announce=True)
    written = "" if arguments.to else f", {size(os.path.getsize(expanded(out)))}"
    print(f"{printable(out)}: {episodes:,} episodes, {steps:,} steps{written}")
