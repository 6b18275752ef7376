"""`fastframes eval`."""

import argparse
import json
from typing import Any


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "eval",
        help="play episodes with a trained agent",
        description="Play episodes with a trained agent, taking its likeliest action at each step.",
    )
    add = parser.add_argument
    add("path", metavar="RUN", help="a run's folder, or one checkpoint")
    add("--episodes", metavar="N", default=10, help="default: %(default)s")
    add("--checkpoint", metavar="best|last", default="best", help="default: %(default)s")
    add("--seed", metavar="S", default=0, help="default: %(default)s")
    add("--env", metavar="ID", help="default: the environment that it was trained on")
    add("--explore", action="store_true", help="draw actions as training does")
    add("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from fastframes.harness._evaluation import evaluate

    result = evaluate(
        arguments.path,
        checkpoint=arguments.checkpoint,
        episodes=arguments.episodes,
        seed=arguments.seed,
        env=arguments.env,
        explore=arguments.explore,
    )
    if arguments.json:
        print(json.dumps(result))
    else:
        for name, value in result.items():
            if name != "returns":
                print(f"{name:<12} {round(value, 2) if isinstance(value, float) else value}")
