"""`fastframes measure`."""

import argparse
import contextlib
import json
import math
import os
from typing import Any

import numpy as np

from fastframes._cli._arguments import integer, picture_size
from fastframes._cli._text import field_rows, print_rows, size
from fastframes._limits import MAX_STACK
from fastframes._paths import expanded, file_to_write
from fastframes._replay.formats.files import require_replaceable
from fastframes._replay.schema.options import CODECS

_STEPS = 10_000
_FILE_BYTES = 2e9  # of raw frames, read from a file unless --steps asks for more


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "measure",
        help="measure memory and speed on an environment, a video or an array",
        description="Fill a ReplayBuffer from random play or from a file of frames, check what "
        "comes back against what went in, and print the buffer's size and speed.",
        epilog="The check compares up to about 4,096 samples by hash. Bytes per transition leave "
        "out the current episode's working memory, and fixed costs raise them in a short run. "
        "Dense means plain arrays for obs and next_obs. Adding is timed on a full buffer from "
        "cached arrays, and is slower between an environment's steps. Sampling is timed for half "
        "a second.",
    )
    add = parser.add_argument
    add(
        "env",
        metavar="SOURCE",
        help="a Gymnasium id such as ALE/Pong-v5, or one episode as a video or as a .npy file with "
        "frames along its first axis",
    )
    add(
        "--steps",
        metavar="N",
        type=integer(1),
        help="the most steps, and the capacity; default: 10000, or 2 GB of a file's frames",
    )
    add(
        "--stack",
        metavar="K",
        type=integer(1, MAX_STACK),
        help="frames in an observation; default: 4, and 1 for a file",
    )
    add("--resize", metavar="HxW", type=picture_size, help="scale a video's frames to this size")
    add("--codec", choices=CODECS, default=CODECS[0], help="the compression; default: %(default)s")
    add(
        "--raw",
        action="store_true",
        help="leave an Atari game as its id makes it; default: grey, 84x84, four frames a step",
    )
    add(
        "--batch-size",
        metavar="N",
        type=integer(1),
        default=32,
        help="of the batches checked and timed; default: %(default)s",
    )
    add(
        "--threads",
        metavar="N",
        type=integer(1),
        help="for sampling and adding; default: every usable CPU",
    )
    add(
        "--seed",
        metavar="S",
        type=integer(0),
        default=0,
        help="of the environment, the actions and the draws; default: %(default)s",
    )
    add("--save", metavar="FILE", help="save the buffer, in place of one that was saved there")
    add(
        "--json",
        action="store_true",
        help="print one object with env, transitions, episodes, checked, fields, codec, simd, "
        "bytes_per_transition, frame_bytes, million_bytes, million_dense_bytes, "
        "adds_per_second, batch_size and samples_per_second",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from fastframes import ReplayBuffer
    from fastframes._cli import _measuring

    arguments.env = expanded(arguments.env)
    if arguments.save is not None:
        arguments.save = file_to_write(arguments.save)
    options = {"codec": arguments.codec, "threads": arguments.threads}
    buffer = ReplayBuffer(arguments.steps or _STEPS, seed=arguments.seed, **options)
    with contextlib.closing(_open(arguments)) as steps:
        if arguments.save is not None:
            require_replaceable(arguments.save)
        digests = _measuring.fill(buffer, steps)
    stats = buffer.stats()
    checked = _measuring.check(buffer, digests, arguments.batch_size)
    count, working = len(buffer), stats["bytes"]["working"]
    result = {
        "env": arguments.env,
        "transitions": count,
        "episodes": stats["episodes"],
        "checked": checked,
        "fields": stats["fields"],
        "codec": stats["codec"],
        "simd": stats["simd"],
        "bytes_per_transition": (stats["nbytes"] - working) / count,
        "frame_bytes": sum(map(_frame_bytes, stats["fields"].values())),
        "million_bytes": round((stats["nbytes"] - working) / count * 1e6) + working,
        "million_dense_bytes": round(stats["dense_nbytes"] / count * 1e6),
        "adds_per_second": _measuring.add_rate(buffer, **options),
        "batch_size": arguments.batch_size,
        "samples_per_second": _measuring.sample_rate(buffer, arguments.batch_size),
    }
    if arguments.json:
        print(json.dumps(result, default=str))
    else:
        print_rows(_rows(result))
    if arguments.save is not None:
        buffer.save(arguments.save)


def _open(arguments: argparse.Namespace) -> Any:
    from fastframes._cli import _sources

    source, stack = arguments.env, arguments.stack
    if not _sources.names_a_file(source):
        if arguments.resize:
            raise ValueError(f"--resize is for videos, but {source!r} names an environment")
        return _sources.play(source, raw=arguments.raw, stack=stack or 4, seed=arguments.seed)
    with contextlib.suppress(OSError):
        if arguments.save is not None and os.path.samefile(arguments.save, source):
            raise ValueError(f"--save would overwrite the frames in {source}")
    most_bytes = math.inf if arguments.steps else _FILE_BYTES
    return _sources.read(source, stack=stack or 1, size=arguments.resize, most_bytes=most_bytes)


def _frame_bytes(field: dict[str, Any]) -> int:
    """Of one frame of an observation's field, and 0 for any other field."""
    nbytes: int = math.prod(field["shape"]) * np.dtype(field["dtype"]).itemsize
    return nbytes // field["stack_size"] if "records" in field else 0


def _rows(result: dict[str, Any]) -> list[tuple[str, str]]:
    ours, dense = result["million_bytes"], result["million_dense_bytes"]
    adds, samples = result["adds_per_second"], result["samples_per_second"]
    batch, frame, each = result["batch_size"], result["frame_bytes"], result["bytes_per_transition"]
    return [
        ("source", result["env"]),
        *field_rows(
            {name: field for name, field in result["fields"].items() if "records" in field}
        ),
        ("transitions", f"{result['transitions']:,}"),
        ("episodes", f"{result['episodes']:,}"),
        ("checked", f"{result['checked']:,} sampled transitions equal what was played"),
        ("bytes per transition", f"{each:,.0f}"),
        ("raw over stored", f"{frame / each:,.2f}x (one raw frame: {frame:,} bytes)"),
        ("RAM for a million", f"{size(ours)} (dense: {size(dense)}, {dense / ours:,.1f}x)"),
        ("add", f"{adds:,.0f} transitions/s ({1e6 / adds:,.1f} us each)"),
        (
            f"sample({batch})",
            f"{samples:,.0f} transitions/s ({batch * 1e6 / samples:,.0f} us a batch)",
        ),
        ("SIMD level", result["simd"]),
    ]
