"""Tune's schedulers by name, scaled to a trial's budget."""

from collections.abc import Mapping
from typing import Any

from ray.tune import schedulers

from fastframes.harness._config.options import Options, declared
from fastframes.harness._config.values import unknown
from fastframes.harness._search.space import Space

NAMES = ("fifo", "asha", "median", "pbt")
METRIC = "return_mean"
_BUDGETS = ("steps", "iterations", "seconds")


def make_scheduler(
    scheduler: object, criteria: Mapping[str, float], space: Space, options_type: type[Options]
) -> schedulers.TrialScheduler:
    if isinstance(scheduler, str):
        scheduler = _named(scheduler.lower(), criteria, space, options_type)
    if not isinstance(scheduler, schedulers.TrialScheduler):
        raise TypeError(
            f"scheduler must be one of {', '.join(NAMES)} or a TrialScheduler, not {scheduler!r}"
        )
    scheduler.set_search_properties(METRIC, None)  # Each is refused if the scheduler has its own.
    scheduler.set_search_properties(None, "max")
    return scheduler


def _named(
    name: str, criteria: Mapping[str, float], space: Space, options_type: type[Options]
) -> object:
    if name not in NAMES:
        raise unknown("scheduler", name, NAMES)
    if name == "fifo":
        return schedulers.FIFOScheduler()  # type: ignore[no-untyped-call]
    unit = next((unit for unit in _BUDGETS if unit in criteria), None)
    if unit is None:
        raise ValueError(f"{name} needs a budget for each trial: one of {', '.join(_BUDGETS)}")
    budget: Any = criteria[unit]
    if name == "asha":  # It judges at a ninth and at a third. Trials end by their own criteria.
        return schedulers.ASHAScheduler(
            unit, max_t=budget * 2, grace_period=budget / 9, reduction_factor=3
        )
    if name == "median":
        return schedulers.MedianStoppingRule(unit, grace_period=budget / 4)
    limits = _changeable(space, options_type)

    def clamp(config: dict[str, Any]) -> dict[str, Any]:
        return config | {n: min(max(float(config[n]), lo), hi) for n, (lo, hi) in limits.items()}

    return schedulers.PopulationBasedTraining(
        unit,
        perturbation_interval=budget / 8,
        hyperparam_mutations={option: space[option] for option in limits},
        custom_explore_fn=clamp,
        log_config=False,
    )


def _changeable(space: Space, options_type: type[Options]) -> dict[str, tuple[float, float]]:
    """The searched options that a trial can change as it runs, with their limits."""
    limits = {}
    for name, field in declared(options_type).items():
        if name in space and field.type is float and name != "priority_alpha":
            values = space[name]
            limits[name] = getattr(values, "lower", field.low), getattr(values, "upper", field.high)
    if not limits:
        raise ValueError("pbt needs a search of a real-valued option, such as learning_rate")
    return limits
