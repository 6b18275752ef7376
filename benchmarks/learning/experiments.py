"""The experiments, and how one seed of one is run."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

EPISODES = 20
_CURVE_POINTS = 60


@dataclass(frozen=True)
class Experiment:
    title: str
    arguments: str  # of `fastframes train`
    target: float | None = None  # the mean return to reach
    seeds: tuple[int, ...] = (0, 1, 2)
    explore: bool = False  # in evaluation


_PONG = "ALE/Pong-v5 --sticky-actions 0"
_ATARI = "--sticky-actions 0 --preset atari"

EXPERIMENTS = {
    "ppo-cartpole": Experiment("PPO, CartPole", "ppo CartPole-v1 --steps 99_000", 475),
    "ppo-acrobot": Experiment("PPO, Acrobot", "ppo Acrobot-v1 --steps 99_000", -100),
    "ppo-pendulum": Experiment("PPO, Pendulum", "ppo Pendulum-v1 --steps 99_000", -250),
    "a3c-cartpole": Experiment("A3C, CartPole", "a3c CartPole-v1 --steps 200_000", 475),
    "dqn-cartpole": Experiment("DQN, CartPole", "dqn CartPole-v1 --steps 60_000", 475),
    "ppo-pong": Experiment(
        "PPO, Pong", f"ppo ALE/Pong-v5 {_ATARI} --seconds 465", 18, explore=True
    ),
    "a3c-pong": Experiment("A3C, Pong", f"a3c ALE/Pong-v5 {_ATARI} --seconds 1080", 15, (0,)),
    "dqn-pong": Experiment("DQN, Pong", f"dqn {_PONG} --return-mean -10 --seconds 3600", -10, (0,)),
    "ppo-pong-sticky": Experiment("PPO, sticky Pong", "ppo ALE/Pong-v5 --steps 1e6", None, (0,)),
    "ppo-breakout": Experiment(
        "PPO, Breakout", f"ppo ALE/Breakout-v5 {_ATARI} --seconds 2640", 100, (0,), True
    ),
}


def run(name: str, seed: int, folder: Path) -> dict:
    """Train afresh in `folder`, evaluate the last checkpoint, and return the figures."""
    shutil.rmtree(folder, ignore_errors=True)
    started, before = time.monotonic(), _others_cpu_seconds()
    words = EXPERIMENTS[name].arguments.split()
    print(_fastframes("train", *words, "--seed", seed, "--out", folder))
    others = (_others_cpu_seconds() - before) / (time.monotonic() - started)
    return summarize(name, seed, folder, shared=others > 0.2)


def summarize(name: str, seed: int, folder: Path, *, shared: bool) -> dict:
    """`shared` says that other programs used the cores, so that the run's time means little."""
    experiment = EXPERIMENTS[name]
    flags = ["--checkpoint", "last", "--episodes", EPISODES, *["--explore"] * experiment.explore]
    evaluation = json.loads(_fastframes("eval", folder, *flags, "--workers", 2, "--json"))
    with (folder / "progress.csv").open(newline="") as stream:
        rows = [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(stream)]
    rows = [row for row in rows if "return_mean" in row and row["steps"] <= evaluation["steps"]]
    target = np.inf if experiment.target is None else experiment.target
    reached = next(
        (r for r in rows if r["return_mean"] >= target and r["episodes"] >= EPISODES), {}
    )
    points = [rows[i] for i in np.unique(np.linspace(0, len(rows) - 1, _CURVE_POINTS).astype(int))]
    return {
        "experiment": name,
        "seed": seed,
        "commands": [experiment.arguments],
        "steps": evaluation["steps"],
        "seconds": round(rows[-1]["seconds"]),
        "shared": shared,
        "reached_at": reached.get("steps"),
        "reached_after": reached.get("seconds"),
        "train_return": rows[-1]["return_mean"],
        "eval_return": evaluation["return_mean"],
        "eval_std": evaluation["return_std"],
        "explore": experiment.explore,
        "bytes_per_transition": rows[-1].get("bytes_per_transition"),
        "curve": [[int(row["steps"]), round(row["return_mean"], 1)] for row in points],
    }


def _fastframes(*arguments: object) -> str:
    command = [sys.executable, "-m", "fastframes", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _others_cpu_seconds() -> float:
    machine = psutil.cpu_times()
    return machine.user + machine.system + getattr(machine, "nice", 0) - sum(os.times()[:4])
