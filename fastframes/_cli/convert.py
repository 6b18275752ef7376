"""`fastframes convert`."""

import argparse
import os
from typing import Any

from fastframes._cli._arguments import picture_size
from fastframes._cli._text import size
from fastframes._paths import expanded


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "convert",
        help="turn a recorded dataset into one file",
        description="Turn a Minari, LeRobot or robomimic dataset, .npz episodes or videos into "
        "one file. The kind of source is recognised from its files.",
    )
    add = parser.add_argument
    add("source", metavar="SOURCE", help="the dataset's folder or file")
    add("out", metavar="OUT", help="the file to write, such as demos.ffrb")
    add("--resize", metavar="HxW", type=picture_size, help="scale every image to this size")
    add("--keys", metavar="KEY", nargs="+", action="extend", help="the obs and extras to keep")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from fastframes._convert.conversion import write

    out = arguments.out
    episodes, steps = write(arguments.source, out, arguments.resize, arguments.keys, announce=True)
    print(f"{out}: {episodes:,} episodes, {steps:,} steps, {size(os.path.getsize(expanded(out)))}")
