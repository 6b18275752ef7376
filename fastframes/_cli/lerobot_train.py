"""`fastframes lerobot-train`."""

import argparse
from typing import Any

from fastframes._cli._arguments import add_resize, byte_count, sizes_of


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "lerobot-train",
        help="run LeRobot's training, with its frames from a cache",
        description="Run lerobot-train, with its frames from a local cache. All other arguments "
        "are those of lerobot-train.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "--cache-dir",
        "--cache_dir",
        metavar="D",
        help="where caches are kept; default: ~/.cache/fastframes",
    )
    add(
        "--cache-bytes",
        "--cache_bytes",
        metavar="N",
        type=byte_count,
        help="the most that the cache may take, such as 50e9; default: half of the free space",
    )
    add_resize(parser)
    parser.set_defaults(run=run, others=[], runs_users_code=True)


def run(arguments: argparse.Namespace) -> None:
    resize = sizes_of(arguments)
    from fastframes.compat.lerobot._training import train

    options = {"cache_dir": arguments.cache_dir, "cache_bytes": arguments.cache_bytes}
    train(arguments.others, resize=resize, **options)
