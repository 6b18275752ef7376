"""The table and the curves of docs/learning.md, from the results recorded beside this file."""

import json
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from .. import markdown
from .experiments import EXPERIMENTS

_RECORD = Path(__file__).with_name("results.jsonl")
_DOCS = Path(__file__).parents[2] / "docs"
_VERSION = 1


def refresh(new_results: list[dict]) -> None:
    """A new result replaces the recorded one of its experiment and seed."""
    lines = _RECORD.read_text().splitlines() if _RECORD.exists() else []
    recorded = [result for result in map(json.loads, lines) if result["version"] == _VERSION]
    by_run = {(r["experiment"], r["seed"]): r for r in [*recorded, *new_results]}
    results = [{"version": _VERSION} | by_run[run] for run in sorted(by_run)]
    _RECORD.write_text("".join(json.dumps(result) + "\n" for result in results))

    runs = {name: [r for r in results if r["experiment"] == name] for name in EXPERIMENTS}
    markdown.fill(_DOCS / "learning.md", {"results": _results(runs), "commands": _commands(runs)})
    _draw({name: seeds for name, seeds in runs.items() if seeds})
    for result in results:
        if EXPERIMENTS[result["experiment"]].target is not None:
            print(_verdict(result))


def _results(runs: dict[str, list[dict]]) -> str:
    header = ["Experiment", "Seed", "Steps", "Training return", "Evaluation", "Time"]
    header += ["Bytes per transition"]
    table = [header]
    for name, results in runs.items():
        for result in results:
            table.append([EXPERIMENTS[name].title * (result is results[0]), *_cells(result)])
    return markdown.table(table)


def _cells(result: dict) -> list[str]:
    return [
        str(result["seed"]),
        f"{result['steps']:,}",
        f"{result['train_return']:.1f}",
        f"{result['eval_return']:.1f} ± {result['eval_std']:.1f}" + " *" * result["explore"],
        "" if result["shared"] else _clock(result["seconds"]),
        f"{result['bytes_per_transition']:.0f}" if result["bytes_per_transition"] else "",
    ]


def _verdict(result: dict) -> str:
    target = EXPERIMENTS[result["experiment"]].target
    start = f"{result['experiment']}, seed {result['seed']}: the target of {target} was"
    if not result["reached_at"]:
        return f"{start} missed"
    timed = result.get("reached_after") and not result["shared"]
    time = f", after {_clock(result['reached_after'])}" if timed else ""
    return f"{start} met at step {result['reached_at']:,.0f}{time}"


def _clock(seconds: float) -> str:
    return "{}:{:02d}".format(*divmod(round(seconds), 60))


def _commands(runs: dict[str, list[dict]]) -> str:
    """The commands that were run, which an experiment's present one replaces only by a rerun."""
    table = [["Experiment", "Command"]]
    for name, results in runs.items():
        for command in dict.fromkeys(command for r in results for command in r["commands"]):
            table.append([f"`{name}`", f"`fastframes train {command}`"])
    return markdown.table(table)


def _draw(runs: dict[str, list[dict]]) -> None:
    rows = -(-len(runs) // 3)
    figure = Figure(figsize=(11, 2.7 * rows), layout="constrained")
    for index, (name, results) in enumerate(runs.items()):
        experiment, axes = EXPERIMENTS[name], figure.add_subplot(rows, 3, index + 1)
        for result in results:
            seed = result["seed"]
            axes.plot(*zip(*result["curve"], strict=True), f"C{seed}", label=f"seed {seed}")
        axes.set(title=experiment.title, xlabel="steps", ylabel="mean return", xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="lower right", frameon=False, fontsize="small")
    figure.savefig(_DOCS / "learning.png", dpi=90)
