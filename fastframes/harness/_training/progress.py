"""How far a run has come, and when it stops."""

import dataclasses
import logging
import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastframes.harness._algorithms.learners import Iteration
from fastframes.harness._config.values import to_float, to_int, unknown
from fastframes.harness._envs.vectors import Episode, mean_metrics
from fastframes.harness._runs.checkpoints import Checkpoint
from fastframes.harness._runtime.logs import log

STOP_NAMES = ("steps", "iterations", "seconds", "return_mean")


def is_stop_name(name: str) -> bool:
    return name in STOP_NAMES or name.startswith("info/")


def check_stop_criteria(criteria: Mapping[str, Any]) -> dict[str, float]:
    checked: dict[str, float] = {}
    for name, value in criteria.items():
        if not is_stop_name(str(name)):
            raise unknown("stop criterion", name, (*STOP_NAMES, "info/NAME"))
        if name in ("steps", "iterations"):
            checked[name] = to_int(name, value, 1)
        else:
            checked[name] = to_float(name, value, 0.001 if name == "seconds" else -math.inf)
    return checked


class Progress:
    """The counters of a run, resumes included, and its most recent episodes."""

    def __init__(self, window: int, checkpoint: Checkpoint | None = None) -> None:
        self.steps = self.iterations = self.episodes = 0
        self.seconds = 0.0
        self._recent: deque[Episode] = deque(maxlen=window)
        self._missed: set[str] = set()
        if checkpoint is not None:
            saved, self.steps = checkpoint.progress, checkpoint.steps
            try:
                self.iterations, self.episodes = int(saved["iterations"]), int(saved["episodes"])
                self.seconds = float(saved["seconds"])
                self._recent.extend(Episode(**episode) for episode in saved["recent_episodes"])
            except (KeyError, TypeError, ValueError) as error:
                raise ValueError(f"{checkpoint.path} is damaged: {error!r}") from None

    def advance(self, iteration: Iteration, steps: int, seconds: float) -> dict[str, float]:
        """Count an iteration that ended at these totals, and return its row of progress.csv."""
        speed = (steps - self.steps) / max(seconds - self.seconds, 1e-9)
        self.steps, self.seconds = steps, seconds
        self.iterations += 1
        self.episodes += len(iteration.episodes)
        self._recent.extend(iteration.episodes)
        row = {**self.summary(), "steps_per_second": speed}
        if taken := iteration.metrics.keys() & {*row, *STOP_NAMES}:
            raise ValueError(f"progress.csv has its own {min(taken)}: give yours another name")
        return row | iteration.metrics

    def summary(self) -> dict[str, float]:
        row = {
            "iterations": self.iterations,
            "steps": self.steps,
            "seconds": self.seconds,
            "episodes": self.episodes,
        }
        if self._recent:
            returns = [episode.total_reward for episode in self._recent]
            row["return_mean"], row["return_std"] = float(np.mean(returns)), float(np.std(returns))
            row["length_mean"] = float(np.mean([episode.length for episode in self._recent]))
            for name, mean in mean_metrics([episode.info for episode in self._recent]).items():
                row[f"info/{name}"] = mean
        return row

    def met(self, criteria: Mapping[str, float]) -> str | None:
        """The first criterion reached. Means count only over a full window, not a lucky start."""
        row, full = self.summary(), len(self._recent) == self._recent.maxlen
        for name, threshold in criteria.items():
            if name not in ("steps", "iterations", "seconds") and not full:
                continue
            if name not in row:
                if name not in self._missed:
                    self._missed.add(name)
                    seen = [key for key in row if key.startswith("info/")]
                    log(logging.WARNING, str(unknown("stop metric", name, seen)))
            elif row[name] >= threshold:
                return name
        return None

    def state(self) -> dict[str, Any]:
        return {
            "iterations": self.iterations,
            "episodes": self.episodes,
            "seconds": self.seconds,
            "recent_episodes": [dataclasses.asdict(episode) for episode in self._recent],
        }
