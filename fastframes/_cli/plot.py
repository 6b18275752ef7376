"""`fastframes plot`."""

import argparse
import os
from pathlib import Path
from typing import Any

from fastframes._cli._arguments import integer
from fastframes._convert.errors import printable
from fastframes._extras import require
from fastframes._paths import expanded

_FORMATS = ("png", "svg", "pdf")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "plot",
        help="draw learning curves",
        description="Draw learning curves. Runs that differ only in their seed make one curve, "
        "with a band for their spread.",
    )
    add = parser.add_argument
    add(
        "paths",
        metavar="RUN",
        nargs="+",
        type=expanded,
        help="a run, or a folder with runs at any depth",
    )
    add(
        "--out",
        metavar="PATH",
        type=expanded,
        help="a .png, .svg or .pdf file to write or replace, or a folder for a new PNG; default: "
        "results",
    )
    add(
        "--metric",
        metavar="NAME",
        action="append",
        help="a column of progress.csv; repeat it for more panels; default: return_mean",
    )
    add(
        "--x",
        choices=("steps", "iterations", "episodes", "seconds"),
        default="steps",
        help="the horizontal axis; default: steps",
    )
    add(
        "--spread",
        choices=("std", "range"),
        default="std",
        help="the band: the seeds' standard deviation on each side, or from the lowest to the "
        "highest; default: std",
    )
    add(
        "--smooth",
        metavar="N",
        type=integer(1),
        default=1,
        help="average the last N iterations; default: 1",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    require("matplotlib", "eval", "Plotting")
    from fastframes.harness._evaluation import files
    from fastframes.harness._plotting.charts import draw, encode
    from fastframes.harness._plotting.curves import find_runs

    text = str(files.DEFAULT_FOLDER) if arguments.out is None else arguments.out
    out = Path(text)
    # `Path` drops the end of "v1.2/" and "v1.2/.", which says that they are folders.
    to_folder = out.is_dir() or not out.suffix or os.path.basename(text) != out.name
    extension = "png" if to_folder else out.suffix[1:].lower()
    if extension not in _FORMATS:
        raise ValueError(f"--out must be a folder or end in .png, .svg or .pdf, not {str(out)!r}")
    runs = find_runs(map(Path, arguments.paths))
    metrics = list(dict.fromkeys(arguments.metric or ["return_mean"]))
    figure = draw(runs, metrics, arguments.x, arguments.spread, arguments.smooth)
    picture = encode(figure, extension)
    files.prepare(out if to_folder else out.parent)
    if to_folder:
        envs = list(dict.fromkeys(run.env for run in runs))
        (out,) = files.write_new(out, ["curves", *envs[:2]], [("", extension, picture)])
    else:
        out.write_bytes(picture)
    print(printable(str(out)))
