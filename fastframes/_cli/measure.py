"""`fastframes measure`."""

import argparse
import json
from typing import Any

from fastframes._cli._arguments import integer
from fastframes._cli._text import describe_field, print_rows, size
from fastframes._limits import MAX_STACK
from fastframes._replay.options import CODECS


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "measure",
        help="measure memory and speed on an environment",
        description="Play an environment at random through FrameStack into a ReplayBuffer, check "
        "what comes back against what was played, and print the buffer's size and speed.",
    )
    add = parser.add_argument
    add("env", metavar="ENV", help="a Gymnasium id, such as ALE/Pong-v5")
    add("--steps", metavar="N", type=integer(1), default=10_000, help="default: %(default)s")
    add("--stack", metavar="K", type=integer(1, MAX_STACK), default=4, help="default: %(default)s")
    add("--codec", choices=CODECS, default=CODECS[0], help="default: %(default)s")
    add("--raw", action="store_true", help="keep an Atari game's full colour screen")
    add("--batch-size", metavar="N", type=integer(1), default=32, help="default: %(default)s")
    add("--threads", metavar="N", type=integer(1), help="for sampling; default: every usable CPU")
    add("--seed", metavar="S", type=integer(0), default=0, help="default: %(default)s")
    add("--save", metavar="FILE", help="save the buffer, for `fastframes inspect` or to load")
    add("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from fastframes import FrameStack, ReplayBuffer
    from fastframes._cli import _playing

    buffer = ReplayBuffer(
        arguments.steps, codec=arguments.codec, threads=arguments.threads, seed=arguments.seed
    )
    with _playing.make_env(arguments.env, raw=arguments.raw) as env:
        played = _playing.play(FrameStack(env, arguments.stack), buffer, arguments.seed)
    stats = buffer.stats()
    checked = _playing.check(buffer, played, arguments.batch_size)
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
        "million_bytes": round((stats["nbytes"] - working) / count * 1e6) + working,
        "million_dense_bytes": round(stats["dense_nbytes"] / count * 1e6),
        "adds_per_second": count / played.add_seconds,
        "batch_size": arguments.batch_size,
        "samples_per_second": _playing.sample_rate(buffer, arguments.batch_size),
    }
    if arguments.json:
        print(json.dumps(result, default=str))
    else:
        print_rows(_rows(result))
    if arguments.save is not None:
        buffer.save(arguments.save)


def _rows(result: dict[str, Any]) -> list[tuple[str, str]]:
    ours, dense = result["million_bytes"], result["million_dense_bytes"]
    adds, samples = result["adds_per_second"], result["samples_per_second"]
    batch = result["batch_size"]
    return [
        ("environment", result["env"]),
        *(
            (name, describe_field(field))
            for name, field in result["fields"].items()
            if name.startswith("obs")
        ),
        ("transitions", f"{result['transitions']:,}"),
        ("episodes", f"{result['episodes']:,}"),
        ("checked", f"{result['checked']:,} sampled transitions equal what was played"),
        ("bytes per transition", f"{result['bytes_per_transition']:,.0f}"),
        ("RAM for a million", f"{size(ours)} (dense: {size(dense)}, {dense / ours:,.1f}x)"),
        ("add", f"{adds:,.0f} transitions/s ({1e6 / adds:,.1f} us each)"),
        (
            f"sample({batch})",
            f"{samples:,.0f} transitions/s ({batch * 1e6 / samples:,.0f} us a batch)",
        ),
        ("codec", result["codec"]),
        ("SIMD level", result["simd"]),
    ]
