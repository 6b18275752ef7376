"""`fastframes convert`."""

import argparse
import os
from typing import Any

from fastframes._cli._arguments import keyed_picture_size
from fastframes._cli._text import size
from fastframes._convert.errors import printable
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
    add(
        "--resize",
        metavar="[KEY=]HxW",
        type=keyed_picture_size,
        action="append",
        help="scale every image to this size, or only KEY; repeat it for more keys",
    )
    add("--keys", metavar="KEY", nargs="+", action="extend", help="the obs and extras to keep")
    add(
        "--layout",
        choices=("obs-then-action", "action-then-obs"),
        help="which came first in a row of .npz files that don't show it",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from fastframes._convert.conversion import write

    sizes = dict(arguments.resize or ())
    if None in sizes and len(sizes) > 1:
        raise ValueError("--resize takes either one HxW for every image, or KEY=HxW for each key")
    out, resize = arguments.out, sizes.get(None, sizes or None)
    episodes, steps = write(
        arguments.source, out, resize, arguments.keys, arguments.layout, announce=True
    )
    written = size(os.path.getsize(expanded(out)))
    print(f"{printable(out)}: {episodes:,} episodes, {steps:,} steps, {written}")
