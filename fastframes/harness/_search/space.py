"""What a search tries: the values of each option, and the trials drawn from them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from ray import tune
from ray.tune.search.sample import Domain
from ray.tune.search.variant_generator import generate_variants

from fastframes.harness._config.options import Options, declared
from fastframes.harness._config.values import Config, read_config, to_float, to_int, unknown

# A list is a grid: every value is tried.
Space = dict[str, Domain | list[Any]]

_RANGES: dict[str, Callable[[Any, Any], Domain]] = {
    "uniform": tune.uniform,
    "loguniform": tune.loguniform,
    "randint": tune.randint,
}
_CALL = re.compile(r"\s*(?:tune\.)?(\w+)\s*\((.*)\)\s*", re.S)
_TRUTH = {"true": True, "false": False}


def read_space(search: Config | None, options_type: type[Options]) -> Space:
    """Each value is a list, one of Tune's spaces, or text such as "1,2" or "uniform(0, 1)"."""
    known = [*declared(options_type), "seed"]
    space: Space = {}
    for name, values in read_config(search).items():
        if name not in known:
            raise unknown("option to search", name, known)
        if isinstance(values, Mapping) and "grid_search" in values:
            values = values["grid_search"]
        if isinstance(values, str):
            space[name] = _parse(name, values)
        elif isinstance(values, Domain):
            space[name] = values
        elif isinstance(values, Sequence | np.ndarray) and len(values):
            space[name] = values.tolist() if isinstance(values, np.ndarray) else list(values)
        else:
            raise ValueError(
                f'the search of {name} must be a list of values or a range such as "uniform(0, 1)",'
                f" not {values!r}"
            )
    return space


def draw(space: Space, samples: int, seed: int) -> Iterator[dict[str, Any]]:
    """The grid, `samples` times over, with new draws from the other options' ranges each time."""
    spec = {
        name: tune.grid_search(values) if isinstance(values, list) else values
        for name, values in space.items()
    }
    rng = np.random.default_rng(seed)
    for _ in range(samples):
        for _, point in generate_variants(spec, random_state=rng):
            yield point


def _parse(name: str, text: str) -> Domain | list[Any]:
    if (call := _CALL.fullmatch(text)) is None:
        return _items(name, text)
    kind, items = call[1].lower(), _items(name, call[2])
    if kind == "choice":
        domain: Domain = tune.choice(items)
        return domain
    if kind not in _RANGES:
        raise unknown(f"range of {name}", call[1], [*_RANGES, "choice"])
    number = to_int if kind == "randint" else to_float
    ends = [number(f"each end of {name}'s range", item) for item in items]
    if len(ends) != 2 or ends[0] >= ends[1] or (kind == "loguniform" and ends[0] <= 0):
        rule = "0 < low < high" if kind == "loguniform" else "low < high"
        raise ValueError(f"{name} needs {kind}(low, high) with {rule}, not {text.strip()!r}")
    return _RANGES[kind](*ends)


def _items(name: str, text: str) -> list[Any]:
    """Values between commas, or between semicolons for values that have commas themselves."""
    inner = text.strip().removeprefix("[").removesuffix("]")
    items = [item.strip() for item in inner.split(";" if ";" in inner else ",")]
    if not any(items):
        raise ValueError(f"the search of {name} has no values")
    return [_TRUTH.get(item.lower(), item) for item in items if item]
