"""`fastframes eval`."""

import argparse
import contextlib
import json
import os
import sys
from typing import Any

from fastframes._cli._text import print_rows

_AGENT_OPTIONS = ("action", "noop_interval", "epsilon", "max_actions")
_SETTINGS = ("episode_length", "sticky_actions", "progress_bar", "device", "encoder", "action_mask")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "eval",
        help="play episodes with a trained or a baseline agent",
        usage="%(prog)s RUN [OPTIONS]\n       %(prog)s --agent NAME --env ID [OPTIONS]",
        description="Play episodes with a run's agent or a baseline, for tables and videos.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("path", metavar="RUN", nargs="?", default=None, help="a run's folder, or one checkpoint")
    add(
        "--agent",
        metavar="NAME",
        help="random, fixed, brute-force, greedy-best, greedy-all, dynamic, or MODULE:CLASS",
    )
    add(
        "--env",
        metavar="ID",
        help="default: the environment that RUN was trained on, unless that was a function or an "
        "id that imports a module",
    )
    add("--env-kwargs", metavar="JSON", help="the environment's keyword arguments, over RUN's")

    add = parser.add_argument_group("episodes").add_argument
    add("--episodes", metavar="N", help="how many to play; default: 10")
    add("--seed", metavar="S", help="of the episodes and of the agent's draws; default: 0")
    add("--workers", metavar="N", help="processes that share the episodes; default: 1")
    add(
        "--episode-length",
        metavar="N",
        help="cut episodes at N steps; default: as in training. With no limit at all, an episode "
        "of over 100,000 steps is refused",
    )
    add(
        "--episode-seed",
        metavar="S",
        help="repeat the episode of this seed, such as a CSV row's episode_seed; the agent's draws "
        "still vary",
    )
    add(
        "--sticky-actions",
        metavar="P",
        help="Atari: the chance that an action repeats; default: RUN's, or the id's",
    )

    add = parser.add_argument_group("agents").add_argument
    add("--checkpoint", metavar="best|last", help="RUN: which of its checkpoints; default: best")
    add("--explore", action="store_true", help="RUN: draw actions as training does")
    add("--device", metavar="D", help="RUN: the PyTorch device of the network; default: cpu")
    add("--encoder", metavar="MODULE:FUNCTION", help="RUN: the encoder that it was trained with")
    add(
        "--action-mask",
        metavar="KEY",
        help="the key of the legal actions, or auto, or off; default: RUN's, or auto",
    )
    add("--action", metavar="A", help="fixed: a number, or several such as 1,0,2; default: 1")
    add("--noop-interval", metavar="N", help="fixed: no-ops after each action; default: 0")
    add("--epsilon", metavar="X", help="dynamic: the share of the strongest signal; default: 0.8")
    add("--max-actions", metavar="N", help="brute-force: the most joint actions; default: 10000")

    add = parser.add_argument_group("output").add_argument
    add("--out", metavar="DIR", help="write CSV and Parquet tables, and any videos, there")
    add(
        "--render",
        metavar="gif|html|both|window",
        help="film the first episode as a GIF of up to 50 frames a second, or as a page with H.264 "
        "inside, into --out or results/; window shows every episode, and needs --workers 1",
    )
    add("--render-steps", metavar="N", help="the most steps in a video; default: 5000")
    add("--fps", metavar="X", help="steps shown in a second; default: the environment's")
    add(
        "--json",
        action="store_true",
        help="print one object with return_mean, return_std, length_mean, returns, episodes, seed, "
        "explore, agent, env, env_kwargs, files, info (each metric's mean), and checkpoint and "
        "steps (null for a baseline)",
    )
    add("--no-progress-bar", dest="progress_bar", action="store_false", help="show no progress")
    parser.set_defaults(run=run, runs_users_code=True)


def run(arguments: argparse.Namespace) -> None:
    from fastframes.harness._evaluation import evaluate

    flags = dict(vars(arguments))
    del flags["run"], flags["runs_users_code"]
    path, as_json = flags.pop("path"), flags.pop("json", False)
    settings, agent_options = (
        {name: flags.pop(name) for name in names if name in flags}
        for names in (_SETTINGS, _AGENT_OPTIONS)
    )
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    with contextlib.redirect_stdout(sys.stderr):  # Environments print, too.
        result = evaluate(path, settings=settings, agent_options=agent_options, **flags)
    if as_json:
        print(json.dumps(result))
        return
    del result["returns"]
    result["env_kwargs"] = json.dumps(result["env_kwargs"]) if result["env_kwargs"] else None
    files, info = result.pop("files"), result.pop("info")
    rows = [(name, round(v, 2) if isinstance(v, float) else v) for name, v in result.items()]
    rows += [(f"info/{name}", f"{mean:.4g}") for name, mean in info.items()]
    rows += [("wrote", file) for file in files]
    print_rows((name, str(value)) for name, value in rows if value is not None)
