"""Rerun experiments of docs/learning.md, or redraw that page from the recorded results."""

import argparse
import json
from pathlib import Path

from .experiments import EXPERIMENTS, run


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learning", description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/learning"), help="the runs' folder")
    commands = parser.add_subparsers(dest="command", required=True)
    runner = commands.add_parser("run", help="train and evaluate, replacing earlier runs")
    runner.add_argument("names", nargs="+", choices=[*EXPERIMENTS, "all"])
    runner.add_argument("--seeds", nargs="+", type=int, help="default: each experiment's own")
    commands.add_parser("report", help="record the finished runs, and refresh the table and curves")
    arguments = parser.parse_args()

    if arguments.command == "report":
        from .page import refresh

        refresh([json.loads(file.read_text()) for file in arguments.runs.glob("*/result.json")])
        return
    for name in EXPERIMENTS if "all" in arguments.names else arguments.names:
        for seed in arguments.seeds or EXPERIMENTS[name].seeds:
            folder = arguments.runs / f"{name}-{seed}"
            result = run(name, seed, folder)
            (folder / "result.json").write_text(json.dumps(result))
            print({key: value for key, value in result.items() if key != "curve"}, flush=True)


if __name__ == "__main__":
    main()
