"""`fastframes train`."""

import argparse
from typing import Any

from fastframes._cli._training import add_command, agent_parser, read_settings, simulating
from fastframes._convert.errors import printable

_USAGE = "ENV [--steps N] [--seed S] [--out DIR] [OPTIONS]"
_DESCRIPTION = "Train an agent on a Gymnasium environment."


def register(subparsers: Any) -> None:
    add_command(subparsers, "train", "train PPO, A3C or DQN", _USAGE, _DESCRIPTION, run)


def run(arguments: argparse.Namespace) -> None:
    parser = agent_parser("train", arguments.agent, _USAGE, _DESCRIPTION)
    settings = read_settings(parser, arguments.rest)
    if "search" in settings:
        raise ValueError("--config has a [search] table, which is for `fastframes tune`")
    resume, ray = settings.pop("resume", None), settings.pop("ray", False)
    with simulating(arguments.agent, settings, resume) as simulation:
        result = simulation.train({}, resume, ray=ray)
    last = result.history[-1] if result.history else {}
    summary = f"Stopped by {result.stopped_by}"
    if last:
        summary += f" after {last['steps']:,} steps and {last['seconds']:.0f} s"
    if "return_mean" in last:
        summary += f", with a mean return of {last['return_mean']:.1f}"
    print(f"{summary}.\nBest checkpoint: {printable(str(result.best_checkpoint))}")
