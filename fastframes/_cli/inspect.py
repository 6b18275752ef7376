"""`fastframes inspect`."""

import argparse
import json
import math
import os
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastframes import Dataset
from fastframes._cli import _damage
from fastframes._cli._arguments import integer
from fastframes._cli._episode import DEFAULT_FPS, write_episode
from fastframes._cli._gif import write_gif
from fastframes._cli._text import field_rows, print_rows, size
from fastframes._paths import expanded, file_to_write
from fastframes._replay import _core
from fastframes._replay.formats import files
from fastframes._replay.schema.content import State
from fastframes._replay.stores.dataset import dataset_of
from fastframes._replay.stores.opening import files_in
from fastframes._replay.stores.salvage import check_frames

_LARGEST_LOADED = 64 << 20  # Loading checks all of a file.
_TEXTS_SHOWN = 5
_SAMPLING = ("n_step", "gamma", "alpha")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "inspect",
        help="show what a file or a folder holds",
        description="Print what a saved buffer or a dataset holds, without loading its frames. "
        "It can also check them, and show an episode as a video.",
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="a fastframes file, or a folder of them")
    add("--json", action="store_true", help="print one JSON object")
    add("--check", action="store_true", help="read every frame, and say which episodes are hurt")
    add("--save", metavar="OUT", help="check, and write all whole episodes to this new file")
    add = parser.add_argument_group("an episode, with its cameras, texts and actions").add_argument
    add("--episode", metavar="N", type=int, help="which one; the first is 0, and the last -1")
    add("--video", metavar="OUT", help="the MP4 file to write; default: a new one here")
    add("--gif", metavar="OUT", help="write a GIF instead")
    add(
        "--fps", metavar="N", type=integer(1, 50), help=f"default: the metadata's, or {DEFAULT_FPS}"
    )
    add = parser.add_argument_group("one field alone, with --gif and no --episode").add_argument
    add("--start", metavar="ID", type=integer(0), help="its first step; default: the oldest")
    add("--steps", metavar="N", type=integer(1), help="the most steps to show; default: 300")
    add("--field", metavar="KEY", help="which part of a dict or tuple; default: the largest")
    add(
        "--scale", metavar="N", type=integer(1, 64), help="how many times to enlarge it; default: 2"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    source = expanded(arguments.file)
    paths = files_in(source, required=True) if os.path.isdir(source) else [source]
    _check_outputs(arguments, paths)
    file_bytes = sum(map(os.path.getsize, paths))
    if arguments.save is not None:
        _damage.report(paths, arguments.save, arguments.json)
        return
    is_checked = arguments.check or file_bytes <= _LARGEST_LOADED
    try:
        state = _open(source, file_bytes, is_checked)
    except ValueError as error:
        if not arguments.check or not _damage.report(paths, None, arguments.json):
            raise
        cause = str(error).partition(". `fastframes inspect")[0]
        raise ValueError(f"{cause}. --save OUT writes the whole episodes to a new file") from None
    dataset = dataset_of(state)
    lengths = sorted(map(len, dataset.episodes()))
    table = state.content.schema.table() if state.content else None
    result = {
        "file": source,
        "files": len(paths),
        "file_bytes": file_bytes,
        "checked": is_checked,
        "class": _class_of(state),
        "capacity": state.options.capacity,
        "ids": list(state.content.core.id_range()) if state.content else [0, 0],
        "episode_steps": [lengths[i] for i in (0, len(lengths) // 2, -1)] if lengths else [],
        "texts": sorted(table.all_texts()) if table else [],
        "metadata": state.options.metadata,
        **dataset.stats(),
    }
    del result["simd"], result["mapped_nbytes"]  # They describe this process, not the file.
    result |= _draw(dataset, source, arguments)
    if arguments.json:
        print(json.dumps(result, default=str))
    else:
        print_rows(_rows(result))


def _check_outputs(arguments: argparse.Namespace, paths: list[str]) -> None:
    given = [name for name in ("save", "video", "gif") if getattr(arguments, name) is not None]
    if len(given) > 1:
        raise ValueError(f"--{given[0]} and --{given[1]} cannot be given together")
    for name in given:
        out = file_to_write(getattr(arguments, name))
        setattr(arguments, name, out)
        is_source = os.path.exists(out) and any(os.path.samefile(out, path) for path in paths)
        if is_source or files.is_ours(out):
            raise ValueError(f"--{name} would overwrite the buffer in {out}")
        if name == "save" and _lies_in(out, expanded(arguments.file)):
            raise ValueError("--save names a file of that folder, whose episodes it would double")
    if arguments.video is not None and not arguments.video.lower().endswith(".mp4"):
        raise ValueError(f"--video writes MP4, but names {arguments.video}. --gif writes a GIF")
    if arguments.episode is None:
        if arguments.video is not None:
            raise ValueError("--video needs --episode, which says what to show")
        return
    for name in "save", "start", "steps", "field", "scale":
        if getattr(arguments, name) is not None:
            raise ValueError(f"--{name} cannot be given with --episode, which shows all of one")


def _lies_in(path: str, folder: str) -> bool:
    return os.path.realpath(os.path.dirname(path)) == os.path.realpath(folder)


def _open(source: str, file_bytes: int, checks: bool) -> State:
    if os.path.isdir(source):
        state = Dataset.open(source)._state()
    elif file_bytes <= _LARGEST_LOADED:
        return files.load(source)
    else:
        state = files.load(source, leaves_frames=True)
    if checks:
        check_frames(state)
    return state


def _draw(dataset: Dataset, source: str, arguments: argparse.Namespace) -> dict[str, Any]:
    if (number := arguments.episode) is not None:
        out, is_gif = arguments.gif or arguments.video, arguments.gif is not None
        return {"episode": write_episode(dataset, source, number, out, is_gif, arguments.fps)}
    if arguments.gif is None:
        return {}
    written = write_gif(
        dataset,
        arguments.gif,
        start=arguments.start,
        steps=arguments.steps or 300,
        field=arguments.field,
        scale=arguments.scale or 2,
        fps=arguments.fps or DEFAULT_FPS,
    )
    return {"gif": written}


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


def _metadata_rows(metadata: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for number, (key, value) in enumerate(metadata.items()):
        text = f"{key}: {json.dumps(value, ensure_ascii=False)}"
        yield "" if number else "metadata", text[:77] + "..." if len(text) > 80 else text


def _rows(result: dict[str, Any]) -> list[tuple[str, str]]:
    count, (first, end) = result["transitions"], result["ids"]
    has_limit = result["capacity"] != _core.MAX_HELD
    held = f"{count:,}" + f" of {result['capacity']:,}" * has_limit
    files_read = f"{result['files']:,} files, " * (result["files"] != 1)
    rows = [
        ("file", f"{result['file']} ({files_read}{size(result['file_bytes'])})"),
        ("class", result["class"]),
        ("transitions", f"{held}, ids {first} to {end - 1}" if count else held),
        ("sampling", ", ".join(f"{k} {result[k]}" for k in _SAMPLING if result[k] is not None)),
        ("episodes", f"{result['episodes']:,}"),
        *_length_rows(result["episode_steps"]),
        ("streams", f"{result['streams']:,}"),
        *_field_rows(result["fields"], count),
        *_text_rows(result["texts"]),
        *_metadata_rows(result["metadata"]),
        ("frames", f"{result['frames']:,} in {result['chunks']:,} chunks"),
        ("memory", f"{size(result['nbytes'])} (dense: {size(result['dense_nbytes'])})"),
        *((f"  {part}", size(nbytes)) for part, nbytes in result["bytes"].items() if nbytes),
    ]
    if not result["checked"]:
        rows.append(("checked", "the index only; --check reads every frame"))
    if gif := result.get("gif"):
        stretch = f"{gif['steps']:,} steps of {gif['field']} from id {gif['start']}"
        rows.append(("wrote", f"{gif['path']} ({stretch})"))
    if shown := result.get("episode"):
        what = f"episode {shown['episode']}, {shown['steps']:,} steps at {shown['fps']:g} a second"
        rows.append(("wrote", f"{shown['path']} ({what})"))
    return rows
