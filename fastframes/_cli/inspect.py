"""`fastframes inspect`."""

import argparse
import json
import os
from typing import Any

from fastframes._cli._arguments import integer
from fastframes._cli._text import field_rows, print_rows, size
from fastframes._paths import expanded, file_to_write

_SAMPLING = ("n_step", "gamma", "alpha")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "inspect",
        help="show what a saved buffer holds",
        description="Load and check a saved buffer, print what it holds, and optionally write a "
        "stretch of it as a GIF.",
    )
    parser.add_argument("file", metavar="FILE", help="a file written by ReplayBuffer.save")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add = parser.add_argument_group("GIF").add_argument
    add("--gif", metavar="OUT", help="write part of one episode to this file")
    add("--start", metavar="ID", type=integer(0), help="its first step; default: the oldest")
    add("--steps", metavar="N", type=integer(1), default=300, help="at most; default: %(default)s")
    add("--field", metavar="KEY", help="which part of a dict or tuple; default: the largest")
    add("--scale", metavar="N", type=integer(1, 64), default=2, help="default: %(default)s")
    add("--fps", metavar="N", type=integer(1, 50), default=15, help="default: %(default)s")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from fastframes import ReplayBuffer
    from fastframes._cli._gif import write_gif

    arguments.file = expanded(arguments.file)
    if arguments.gif is not None:
        arguments.gif = file_to_write(arguments.gif)
    buffer = ReplayBuffer.load(arguments.file)
    result = {
        "file": arguments.file,
        "file_bytes": os.path.getsize(arguments.file),
        "class": type(buffer).__name__,
        "capacity": buffer.capacity,
        "ids": [buffer.ids.start, buffer.ids.stop],
        **buffer.stats(),
    }
    del result["simd"]  # It describes this machine, not the file.
    if arguments.gif is not None:
        if os.path.exists(arguments.gif) and os.path.samefile(arguments.gif, arguments.file):
            raise ValueError(f"--gif would overwrite the buffer in {arguments.file}")
        result["gif"] = write_gif(
            buffer,
            arguments.gif,
            start=arguments.start,
            steps=arguments.steps,
            field=arguments.field,
            scale=arguments.scale,
            fps=arguments.fps,
        )
    if arguments.json:
        print(json.dumps(result, default=str))
    else:
        print_rows(_rows(result))


def _rows(result: dict[str, Any]) -> list[tuple[str, str]]:
    count, (first, end) = result["transitions"], result["ids"]
    held = f"{count:,} of {result['capacity']:,}"
    rows = [
        ("file", f"{result['file']} ({size(result['file_bytes'])})"),
        ("class", result["class"]),
        ("transitions", f"{held}, ids {first} to {end - 1}" if count else held),
        ("sampling", ", ".join(f"{k} {result[k]}" for k in _SAMPLING if result[k] is not None)),
        ("episodes", f"{result['episodes']:,}"),
        ("streams", f"{result['streams']:,}"),
        *field_rows(result["fields"]),
        ("frames", f"{result['frames']:,} in {result['chunks']:,} chunks"),
        ("memory", f"{size(result['nbytes'])} (dense: {size(result['dense_nbytes'])})"),
        *((f"  {part}", size(nbytes)) for part, nbytes in result["bytes"].items() if nbytes),
    ]
    if gif := result.get("gif"):
        stretch = f"{gif['steps']:,} steps of {gif['field']} from id {gif['start']}"
        rows.append(("wrote", f"{gif['path']} ({stretch})"))
    return rows
