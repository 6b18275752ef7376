"""The table and the curves of docs/learning.md, from the results recorded beside this file."""

import json
import re
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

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
    page = _DOCS / "learning.md"
    text = page.read_text("utf-8")
    for name, table in {"results": _results(runs), "commands": _commands(runs)}.items():
        block = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
        text = block.sub("".join(f"| {' | '.join(row)} |\n" for row in table), text, count=1)
    page.write_text(text, "utf-8")
    _draw({name: seeds for name, seeds in runs.items() if seeds})


def _results(runs: dict[str, list[dict]]) -> list[list[str]]:
    header = ["Experiment", "Target", "Seed", "Target first met", "Steps", "Training return"]
    header += ["Evaluation", "Time", "Bytes per transition"]
    table = [header, ["---"] + ["--:"] * (len(header) - 1)]
    for name, results in runs.items():
        experiment, by_seed = EXPERIMENTS[name], {result["seed"]: result for result in results}
        label = [experiment.title, "none" if experiment.target is None else f"{experiment.target}"]
        for seed in sorted({*experiment.seeds, *by_seed}):
            cells = _cells(by_seed[seed]) if seed in by_seed else ["not run", *[""] * 5]
            table.append([*label, str(seed), *cells])
            label = ["", ""]
    return table


def _cells(result: dict) -> list[str]:
    reached = "" if EXPERIMENTS[result["experiment"]].target is None else "never"
    if result["reached_at"]:
        reached = f"{result['reached_at']:,.0f}"
    if result.get("reached_after") and not result["shared"]:
        reached += f", at {_clock(result['reached_after'])}"
    return [
        reached,
        f"{result['steps']:,}",
        f"{result['train_return']:.1f}",
        f"{result['eval_return']:.1f} ± {result['eval_std']:.1f}" + " *" * result["explore"],
        _clock(result["seconds"]) + (", shared" if result["shared"] else ""),
        f"{result['bytes_per_transition']:.0f}" if result["bytes_per_transition"] else "",
    ]


def _clock(seconds: float) -> str:
    return "{}:{:02d}".format(*divmod(round(seconds), 60))


def _commands(runs: dict[str, list[dict]]) -> list[list[str]]:
    """The commands that were run, which an experiment's present one replaces only by a rerun."""
    table = [["Experiment", "Command"], ["---", "---"]]
    for name, results in runs.items():
        used = dict.fromkeys(tuple(r["commands"]) for r in results) or [
            [EXPERIMENTS[name].arguments]
        ]
        for commands in used:
            table.append([f"`{name}`", ", then ".join(f"`fastframes train {c}`" for c in commands)])
    return table


def _draw(runs: dict[str, list[dict]]) -> None:
    rows = -(-len(runs) // 3)
    figure = Figure(figsize=(11, 2.7 * rows), layout="constrained")
    for index, (name, results) in enumerate(runs.items()):
        experiment, axes = EXPERIMENTS[name], figure.add_subplot(rows, 3, index + 1)
        for result in results:
            seed = result["seed"]
            axes.plot(*zip(*result["curve"], strict=True), f"C{seed}", label=f"seed {seed}")
        if experiment.target is not None:
            axes.axhline(experiment.target, color="grey", linestyle="--", label="target", zorder=1)
        axes.set(title=experiment.title, xlabel="steps", ylabel="mean return", xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="lower right", frameon=False, fontsize="small")
    figure.savefig(_DOCS / "learning.png", dpi=90)
