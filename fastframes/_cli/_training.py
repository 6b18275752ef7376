"""What `train` and `tune` share: flags made from an agent's options, and the console."""

import argparse
import contextlib
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from fastframes._convert.errors import printable

if TYPE_CHECKING:
    from fastframes.harness import Simulation


def add_command(
    subparsers: Any,
    command: str,
    summary: str,
    usage: str,
    description: str,
    run: Callable[[argparse.Namespace], None],
) -> None:
    parser = subparsers.add_parser(
        command,
        help=summary,
        usage=f"%(prog)s {{ppo,a3c,dqn}} {usage}",
        description=f"{description} `fastframes {command} ppo --help` lists an agent's options.",
    )
    parser.add_argument("agent", help="ppo, a3c, dqn, or MODULE:CLASS for an algorithm of your own")
    # The flags come from the agent's options, which only `run` may import.
    rest = parser.add_argument("rest", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    rest.required = False
    parser.set_defaults(run=run, runs_users_code=True)


def agent_parser(command: str, agent: str, usage: str, description: str) -> argparse.ArgumentParser:
    from fastframes.harness._algorithms.choosing import algorithm_type
    from fastframes.harness._config.options import declared

    algorithm = algorithm_type(agent)
    parser = argparse.ArgumentParser(
        prog=f"fastframes {command} {agent}",
        usage=f"%(prog)s {usage}",
        description=description,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("env", metavar="ENV", help="an id, such as CartPole-v1 or ALE/Pong-v5")
    add("--env-kwargs", metavar="JSON", help="""its keyword arguments, such as '{"size": 8}'""")
    add("--seed", metavar="S", help="unset, one is drawn and recorded")
    add("--out", metavar="DIR", help="the run's folder; unset, a new one under runs/")
    add("--config", metavar="FILE", help="a TOML file of options, which flags override")
    add("--resume", metavar="PATH", help="go on from a checkpoint, or from a run's last")
    where = "on Ray: a local instance, or the cluster at ADDRESS (host:port or auto)"
    add("--ray", metavar="ADDRESS", nargs="?", const=True, help=f"run {where}")
    add("--debug", action="store_true", help="stay in one process and log each step")

    add = parser.add_argument_group("stop at the first of").add_argument
    add("--steps", metavar="N", help="steps of all environments in the whole run, such as 1e6")
    add("--iterations", metavar="N", help="iterations in all")
    add("--seconds", metavar="T", help="seconds of training in all")
    add(
        "--return-mean", metavar="R", help="this mean return, once there are return_window episodes"
    )
    add(
        "--info",
        metavar="NAME=X",
        action="append",
        help="this mean of info[NAME] at those episodes' last steps",
    )

    add = parser.add_argument_group("changes to the preset").add_argument
    for name, field in declared(algorithm.Options).items():
        flag, doc = f"--{name.replace('_', '-')}", field.doc or f"default: {field.default}"
        choices = algorithm.presets if name == "preset" else field.choices
        if field.type is bool:
            add(flag, action=argparse.BooleanOptionalAction, help=doc.replace("%", "%%"))
        else:
            add(flag, metavar="|".join(choices) or "X", help=doc.replace("%", "%%"))
    return parser


def read_settings(parser: argparse.ArgumentParser, words: Sequence[str]) -> dict[str, Any]:
    """The flags over the file of `--config`."""
    from fastframes.harness._config.values import read_config, unknown
    from fastframes.harness._envs.keywords import read_kwargs

    parsed, extra = parser.parse_known_args([_hyphenated(word) for word in words])
    if extra:
        word = next((word for word in extra if word.startswith("--")), extra[0])
        raise unknown("option", word.partition("=")[0], parser._option_string_actions)
    flags = vars(parsed)
    for criterion in flags.pop("info", []):
        name, equals, value = criterion.rpartition("=")
        if not equals:
            raise ValueError(f"--info takes NAME=VALUE, not {criterion!r}")
        flags[f"info/{name}"] = value
    config = read_config(flags.pop("config", None))
    if "env_kwargs" in config and "env_kwargs" in flags:
        flags["env_kwargs"] = read_kwargs(config["env_kwargs"]) | read_kwargs(flags["env_kwargs"])
    return config | flags


@contextlib.contextmanager
def simulating(agent: str, settings: dict[str, Any], resume: str | None) -> Iterator["Simulation"]:
    """The simulation of these settings, with its warnings on the console."""
    from fastframes.harness import Simulation
    from fastframes.harness._config.values import to_path
    from fastframes.harness._envs.keywords import kwargs_over
    from fastframes.harness._envs.registry import find
    from fastframes.harness._runs.folders import is_search
    from fastframes.harness._runtime.logs import JSONFormatter, logger, warnings_on_console
    from fastframes.harness._training.spec import kept_with

    env, out, debug = settings.pop("env"), settings.pop("out", None), settings.pop("debug", False)
    if resume is not None:  # The environment may not exist without the run's arguments.
        saved = kept_with(to_path(resume))
        settings["env_kwargs"] = kwargs_over(saved, find(env).name, settings.get("env_kwargs"))
    simulation = Simulation(env, agent, config=settings, out=out, debug=debug)
    console = warnings_on_console()
    if debug or "log_level" in settings:
        console = logging.StreamHandler()
        console.setFormatter(JSONFormatter())
    logger.addHandler(console)
    try:
        yield simulation
    except KeyboardInterrupt:
        out = simulation.out
        if out is not None and (is_search(out) or any(out.glob("checkpoints/step-*"))):
            print(f"Interrupted. To go on, add --resume {printable(str(out))}", file=sys.stderr)
        raise
    finally:
        simulation.close()
        logger.removeHandler(console)


def _hyphenated(word: str) -> str:
    """Let `--optim_epochs`, as config files and Baselines spell it, mean `--optim-epochs`."""
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word
