"""`fastframes inspect`."""

import argparse
import json
import math
import os
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastframes._cli._arguments import integer
from fastframes._cli._text import field_rows, print_rows, size
from fastframes._paths import expanded, file_to_write
from fastframes._replay.formats import files
from fastframes._replay.schema.content import State
from fastframes._replay.stores.dataset import dataset_of

_LARGEST_LOADED = 64 << 20  # Loading checks all of a file.
_TEXTS_SHOWN = 5
_SAMPLING = ("n_step", "gamma", "alpha")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "inspect",
        help="show what a saved buffer holds",
        description="Print what a saved buffer or dataset holds, without loading its frames, and "
        "optionally write a stretch of it as a GIF.",
    )
    parser.add_argument("file", metavar="FILE", help="a file written by ReplayBuffer.save")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--check", action="store_true", help="check every frame of a large file too"
    )
    add = parser.add_argument_group("GIF").add_argument
    add("--gif", metavar="OUT", help="write part of one episode to this file")
    add("--start", metavar="ID", type=integer(0), help="its first step; default: the oldest")
    add("--steps", metavar="N", type=integer(1), default=300, help="at most; default: %(default)s")
    add("--field", metavar="KEY", help="which part of a dict or tuple; default: the largest")
    add("--scale", metavar="N", type=integer(1, 64), default=2, help="default: %(default)s")
    add("--fps", metavar="N", type=integer(1, 50), default=15, help="default: %(default)s")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from fastframes._cli._gif import write_gif

    arguments.file = expanded(arguments.file)
    if arguments.gif is not None:
        arguments.gif = file_to_write(arguments.gif)
    file_bytes = os.path.getsize(arguments.file)
    is_checked = arguments.check or file_bytes <= _LARGEST_LOADED
    state = _open(arguments.file, file_bytes, arguments.check)
    buffer = dataset_of(state)
    lengths = sorted(map(len, buffer.episodes()))
    table = state.content.schema.table() if state.content else None
    result = {
        "file": arguments.file,
        "file_bytes": file_bytes,
        "checked": is_checked,
        "class": _class_of(state),
        "capacity": state.options.capacity,
        "ids": list(state.content.core.id_range()) if state.content else [0, 0],
        "episode_steps": [lengths[i] for i in (0, len(lengths) // 2, -1)] if lengths else [],
        "texts": sorted(table.all_texts()) if table else [],
        **buffer.stats(),
    }
    del result["simd"], result["mapped_nbytes"]  # They describe this process, not the file.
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


def _open(path: str, file_bytes: int, checks: bool) -> State:
    if file_bytes <= _LARGEST_LOADED:
        with open(path, "rb") as file:
            return files.read(file, f"the file {path!r}")
    state, _ = files.opened(path)
    if checks:
        with open(os.devnull, "wb") as nowhere:  # Saving checks each frame that it copies.
            files.write(nowhere, state)
    return state


def _class_of(state: State) -> str:
    if state.content and state.content.schema.holds_steps:
        return "StepBuffer"
    return "ReplayBuffer" if state.options.alpha is None else "PrioritizedReplayBuffer"


def _length_rows(steps: list[int]) -> Iterator[tuple[str, str]]:
    if steps:
        yield "  steps", "from {:,} to {:,}, with a median of {:,}".format(*steps[::2], steps[1])


def _field_rows(fields: dict[str, Any], count: int) -> Iterator[tuple[str, str]]:
    for name, field in fields.items():
        yield from field_rows({name: field})
        item = {"text": 8, "bfloat16": 2}.get(field["dtype"]) or np.dtype(field["dtype"]).itemsize
        nbytes = field.get("nbytes", count * item * math.prod(field["shape"]))
        if count:
            yield "  takes", f"{size(nbytes)}, {size(nbytes / count)} a step"


def _text_rows(texts: list[str]) -> Iterator[tuple[str, str]]:
    if texts:
        yield "texts", f"{len(texts):,}"
    for text in texts[:_TEXTS_SHOWN]:
        yield "", textwrap.shorten(text, 80)


def _rows(result: dict[str, Any]) -> list[tuple[str, str]]:
    count, (first, end) = result["transitions"], result["ids"]
    held = f"{count:,} of {result['capacity']:,}"
    rows = [
        ("file", f"{result['file']} ({size(result['file_bytes'])})"),
        ("class", result["class"]),
        ("transitions", f"{held}, ids {first} to {end - 1}" if count else held),
        ("sampling", ", ".join(f"{k} {result[k]}" for k in _SAMPLING if result[k] is not None)),
        ("episodes", f"{result['episodes']:,}"),
        *_length_rows(result["episode_steps"]),
        ("streams", f"{result['streams']:,}"),
        *_field_rows(result["fields"], count),
        *_text_rows(result["texts"]),
        ("frames", f"{result['frames']:,} in {result['chunks']:,} chunks"),
        ("memory", f"{size(result['nbytes'])} (dense: {size(result['dense_nbytes'])})"),
        *((f"  {part}", size(nbytes)) for part, nbytes in result["bytes"].items() if nbytes),
    ]
    if not result["checked"]:
        rows.append(("checked", "the index only; --check reads every frame"))
    if gif := result.get("gif"):
        stretch = f"{gif['steps']:,} steps of {gif['field']} from id {gif['start']}"
        rows.append(("wrote", f"{gif['path']} ({stretch})"))
    return rows
