"""Runs' histories, grouped into experiments and averaged over seeds."""

import json
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes.harness._algorithms.choosing import ALGORITHMS
from fastframes.harness._config.options import INCIDENTAL, Options, declared
from fastframes.harness._runs.folders import reading
from fastframes.harness._runs.history import Row, read_history

Curve = tuple[NDArray[np.float64], NDArray[np.float64]]

_GRID_POINTS = 1000


@dataclass(frozen=True)
class Run:
    agent: str
    env: str
    options: dict[str, str]  # As JSON.
    history: list[Row]

    def curve(self, x: str, metric: str, smooth: int) -> Curve | None:
        rows = [row for row in self.history if x in row and math.isfinite(row.get(metric, np.nan))]
        if not rows:
            return None
        xs, ys = np.array([(row[x], row[metric]) for row in rows], np.float64).T
        window = np.ones(min(smooth, len(ys)))
        sums, counts = (np.convolve(v, window)[: len(ys)] for v in (ys, np.ones(len(ys))))
        return xs, sums / counts


def find_runs(paths: Iterable[Path]) -> list[Run]:
    folders: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(f"there is no run at {path}")
        found = [path] if path.name == "progress.csv" else sorted(path.rglob("progress.csv"))
        found = [file.parent for file in found if file.with_name("metadata.json").exists()]
        if not found:
            raise FileNotFoundError(
                f"{path} has no progress.csv: name a folder that training wrote"
            )
        folders |= {folder.resolve(): folder for folder in found}
    return [_read(folder) for folder in folders.values()]


def _read(folder: Path) -> Run:
    with reading(folder / "metadata.json") as metadata:
        # A run from before an option came had its default.
        built_in = ALGORITHMS.get(metadata["agent"])
        fields = declared(built_in.Options if built_in else Options)
        options = {name: field.default for name, field in fields.items()} | metadata["options"]
        agent, env = str(metadata["agent"]), str(metadata["env_name"])
        if kwargs := metadata.get("env_kwargs"):
            env += f" {json.dumps(kwargs, sort_keys=True)}"
    texts = {name: json.dumps(value) for name, value in options.items() if name not in INCIDENTAL}
    return Run(agent, env, texts, read_history(folder, math.inf))


def grouped(runs: Iterable[Run], key: Callable[[Run], Hashable]) -> dict[Any, list[Run]]:
    groups: dict[Any, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return groups


def experiments(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs with the same agent and options, under a label of what tells them from the others."""

    def label(run: Run) -> str:
        peers = [other.options for other in runs if other.agent == run.agent]
        alike = [options for options in peers if options["preset"] == run.options["preset"]]
        names = [n for n, value in run.options.items() if any(o.get(n) != value for o in alike)]
        names = names if len(alike) == len(peers) else ["preset", *names]
        return " ".join([run.agent, *(f"{name}={_shown(run.options[name])}" for name in names)])

    return grouped(runs, label)


def _shown(text: str) -> str:
    return "unset" if text == "null" else text.strip('"').replace(", ", ",")


def across_seeds(curves: Sequence[Curve], spread: str) -> tuple[NDArray[np.float64], ...]:
    """x, the mean and the band's two edges, where all seeds have data: none is extrapolated."""
    start, end = max(xs[0] for xs, _ in curves), min(xs[-1] for xs, _ in curves)
    grid = np.unique(np.concatenate([xs[(start <= xs) & (xs <= end)] for xs, _ in curves]))
    if len(grid) > _GRID_POINTS:
        grid = np.linspace(start, end, _GRID_POINTS)
    values = np.array([np.interp(grid, xs, ys) for xs, ys in curves])
    mean, deviation = values.mean(0), values.std(0)
    if spread == "range":
        return grid, mean, values.min(0), values.max(0)
    return grid, mean, mean - deviation, mean + deviation
