"""Where a run's learning rate reaches 0, which must never be before the run stops."""

import time
from collections.abc import Mapping
from typing import Any

from fastframes.harness._algorithms.learners import Learners
from fastframes.harness._nn.optim import BudgetSchedule, Schedule
from fastframes.harness._training.progress import Progress


def plan(
    learners: Learners,
    progress: Progress,
    criteria: Mapping[str, float],
    before: Mapping[str, Any],
    origin: float,
) -> Schedule:
    """A run keeps the slope that it had `before`, unless it is to go on past that one's end."""
    options = learners.options
    rate, steps, seconds = options.learning_rate, criteria.get("steps", 0), 0.0
    by_iterations = _steps_after(criteria.get("iterations", 0), learners, progress)
    old_steps, old_seconds = (before.get(f"zero_by_{unit}") or 0 for unit in ("steps", "seconds"))
    if options.schedule == "budget":
        steps = min(filter(None, (steps, by_iterations)), default=0)
        seconds = max(criteria.get("seconds", 0), _ahead(old_seconds, time.monotonic() - origin))
    elif old_steps:
        steps = steps or by_iterations
    end = int(options.zero_by_steps or max(steps, _ahead(old_steps, progress.steps)))
    if options.schedule == "constant" or not (end or seconds):
        return Schedule("constant", rate)
    if options.schedule == "linear":
        return Schedule("linear", rate, end)
    return BudgetSchedule("budget", rate, end or None, seconds or None, origin)


def _ahead(end: float, now: float) -> float:
    return end if end > now else 0


def _steps_after(iterations: float, learners: Learners, progress: Progress) -> float:
    """The most steps that the run has then, or 0 if that is past."""
    left = iterations - progress.iterations
    return progress.steps + left * learners.most_iteration_steps if left > 0 else 0


def check_end(
    learners: Learners, progress: Progress, criteria: Mapping[str, float], may_stop_early: bool
) -> None:
    """Refuse to train past the option `zero_by_steps`, as soon as that is certain."""
    options, needed = learners.options, progress.steps + 1
    if options.schedule == "constant" or options.zero_by_steps is None:
        return
    if not may_stop_early and criteria.keys() <= {"steps", "iterations"}:
        before_last = criteria.get("iterations", float("inf")) - progress.iterations - 1
        last_step = needed + before_last * options.steps_per_iteration
        needed = int(min(criteria.get("steps", last_step), last_step))
    if needed > options.zero_by_steps and progress.met(criteria) is None:
        raise ValueError(
            f"the learning rate is 0 from step {options.zero_by_steps:,} on, but the run is to go "
            "further: raise zero_by_steps, or set schedule to constant"
        )
