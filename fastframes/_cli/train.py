"""`fastframes train`."""

import argparse
import dataclasses
import logging
import sys
from typing import Any

_DESCRIPTION = "Train an agent on a Gymnasium environment."


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "train",
        help="train PPO, A3C or DQN",
        usage="%(prog)s {ppo,a3c,dqn} ENV [--steps N] [--seed S] [--out DIR] [OPTIONS]",
        description=f"{_DESCRIPTION} `fastframes train ppo --help` lists an agent's options.",
    )
    parser.add_argument("agent", help="ppo, a3c or dqn")
    # The flags come from the agent's options, which only `run` may import.
    rest = parser.add_argument("rest", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    rest.required = False
    parser.set_defaults(run=run)


def _agent_parser(agent: str) -> argparse.ArgumentParser:
    from fastframes.harness._agents import agent_type
    from fastframes.harness._presets import PRESETS

    parser = argparse.ArgumentParser(
        prog=f"fastframes train {agent}",
        usage="%(prog)s ENV [--steps N] [--seed S] [--out DIR] [OPTIONS]",
        description=_DESCRIPTION,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("env", metavar="ENV", help="an id, such as CartPole-v1 or ALE/Pong-v5")
    add("--seed", metavar="S", help="unset, one is drawn and recorded")
    add("--out", metavar="DIR", help="the run's folder; unset, a new one under runs/")
    add("--config", metavar="FILE", help="a TOML file of options, which flags override")
    add("--resume", metavar="PATH", help="go on from a checkpoint, or from a run's last")
    add("--debug", action="store_true", help="stay in one process and log each step")

    add = parser.add_argument_group("stop at the first of").add_argument
    add("--steps", metavar="N", help="steps in all, such as 1e6")
    add("--iterations", metavar="N", help="iterations in all")
    add("--seconds", metavar="T", help="seconds in all")
    add("--return-mean", metavar="R", help="this mean return")
    add("--info", metavar="NAME=X", action="append", help="this mean of an info metric")

    add = parser.add_argument_group("changes to the preset").add_argument
    for field in dataclasses.fields(agent_type(agent).options_type):
        flag, doc = f"--{field.name.replace('_', '-')}", field.metadata["doc"]
        choices = PRESETS[agent] if field.name == "preset" else field.metadata["choices"]
        if field.type is bool:
            add(flag, action=argparse.BooleanOptionalAction, help=doc)
        else:
            add(flag, metavar="|".join(choices) or "X", help=doc)
    return parser


def run(arguments: argparse.Namespace) -> None:
    from fastframes.harness import Simulation
    from fastframes.harness._logs import JSONFormatter, logger
    from fastframes.harness._values import read_config, unknown

    parser = _agent_parser(arguments.agent)
    parsed, extra = parser.parse_known_args([_hyphenated(word) for word in arguments.rest])
    if extra:
        word = next((word for word in extra if word.startswith("--")), extra[0])
        raise unknown("option", word.partition("=")[0], parser._option_string_actions)
    flags = vars(parsed)
    env, out, resume = flags.pop("env"), flags.pop("out", None), flags.pop("resume", None)
    debug = flags.pop("debug", False)
    for criterion in flags.pop("info", []):
        name, equals, value = criterion.rpartition("=")
        if not equals:
            raise ValueError(f"--info takes NAME=VALUE, not {criterion!r}")
        flags[f"info/{name}"] = value
    config = read_config(flags.pop("config", None)) | flags
    simulation = Simulation(env, arguments.agent, config=config, out=out, debug=debug)

    console = logging.StreamHandler()
    if debug or "log_level" in config:
        console.setFormatter(JSONFormatter())
    else:  # Errors get their one line from `main`.
        console.addFilter(lambda record: record.levelno == logging.WARNING)
    logger.addHandler(console)
    try:
        result = simulation.train({}, resume)
    except KeyboardInterrupt:
        if simulation.out is not None and any(simulation.out.glob("checkpoints/step-*")):
            print(f"Interrupted. To go on, add --resume {simulation.out}", file=sys.stderr)
        raise
    finally:
        logger.removeHandler(console)
    last = result.history[-1] if result.history else {}
    summary = f"Stopped by {result.stopped_by}"
    if last:
        summary += f" after {last['steps']:,} steps and {last['seconds']:.0f} s"
    if "return_mean" in last:
        summary += f", with a mean return of {last['return_mean']:.1f}"
    print(f"{summary}.\nBest checkpoint: {result.best_checkpoint}")


def _hyphenated(word: str) -> str:
    """Let `--optim_epochs`, as config files and Baselines spell it, mean `--optim-epochs`."""
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word
