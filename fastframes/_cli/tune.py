"""`fastframes tune`."""

import argparse
from typing import Any

from fastframes._cli._text import print_rows
from fastframes._cli._training import add_command, agent_parser, read_settings, simulating
from fastframes._convert.errors import printable

_USAGE = "ENV --search NAME=VALUES [--samples N] [--scheduler NAME] [--steps N] [OPTIONS]"
_DESCRIPTION = "Search an agent's options on Ray Tune. The stop criteria are each trial's."


def register(subparsers: Any) -> None:
    add_command(subparsers, "tune", "search options on Ray Tune", _USAGE, _DESCRIPTION, run)


def run(arguments: argparse.Namespace) -> None:
    from fastframes.harness._config.values import read_config

    parser = agent_parser("tune", arguments.agent, _USAGE, _DESCRIPTION)
    add = parser.add_argument_group("the search").add_argument
    add(
        "--search",
        metavar="NAME=VALUES",
        action="append",
        dest="searched",
        help="a grid such as gamma=0.9,0.99, or uniform(A,B), loguniform(A,B), randint(A,B) or "
        "choice(A,B,...); once for each option",
    )
    add("--samples", metavar="N", help="times that the grid is run, each with new draws; unset, 1")
    add("--scheduler", metavar="fifo|asha|median|pbt", help="unset, fifo, which stops no trial")
    settings = read_settings(parser, arguments.rest)

    search = read_config(settings.pop("search", None))
    for entry in settings.pop("searched", []):
        name, equals, values = entry.partition("=")
        if not equals:
            raise ValueError(f"--search takes NAME=VALUES, not {entry!r}")
        search |= read_config({name.strip(): values})
    resume, ray = settings.pop("resume", None), settings.pop("ray", False)
    scheduler, samples = settings.pop("scheduler", None), settings.pop("samples", None)
    if not search and resume is None:
        raise ValueError("say what to search, such as --search learning_rate=1e-4,1e-3")
    with simulating(arguments.agent, settings, resume) as simulation:
        result = simulation.train({}, resume, scheduler, search=search, samples=samples, ray=ray)
    print_rows((trial["run"].name, _describe(trial)) for trial in result.trials)
    print(f"Best checkpoint: {printable(str(result.best_checkpoint))}")


def _describe(trial: dict[str, Any]) -> str:
    score = "none" if trial["return_mean"] is None else f"{trial['return_mean']:.1f}"
    options = " ".join(f"{name}={_value(value)}" for name, value in trial["options"].items())
    ending = f"failed: {trial['error']}" if trial["error"] else f"stopped by {trial['stopped_by']}"
    return f"return {score:>7}  {trial['steps']:>11,} steps  {options}  {ending}"


def _value(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
