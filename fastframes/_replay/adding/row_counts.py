"""Why `add_batch` refused its arrays, where the cause is in how they were put together."""

from collections.abc import Mapping
from typing import Any

from fastframes._support import trees


def _rows(part: str, tree: Any) -> dict[str, int]:
    found = {}

    def note(path: trees.Path, leaf: Any) -> None:
        if (
            hasattr(leaf, "__len__")
            and not isinstance(leaf, str)
            and getattr(leaf, "ndim", None) != 0
        ):
            found[trees.label(part, path)] = len(leaf)

    trees.convert(part, tree, note)
    return found


def explain(parts: dict[str, Any], is_first: bool) -> str | None:
    """The cause and its cure, if one of the usual ones fits these arguments."""
    reward = parts["reward"]
    for name, value in parts.items():
        is_rows = isinstance(value, list | tuple if isinstance(reward, tuple) else list)
        if is_rows and value and isinstance(value[0], Mapping):
            return (
                f"{name} is a {type(value).__name__} of dicts, but add_batch takes a dict of "
                "arrays with a row for each step. Stack each key, or call add for each step"
            )
    if isinstance(reward, tuple):
        for name in "obs", "action", "extras":
            if is_first and isinstance(parts[name], tuple) and len(parts[name]) == len(reward):
                return (
                    f"{name} is a tuple of {len(reward)}, which add_batch reads as that many parts "
                    "of each step and not as rows. Give lists or arrays, as in "
                    "add_batch(*map(list, zip(*transitions)))"
                )
        return None
    rows = {label: n for name, tree in parts.items() for label, n in _rows(name, tree).items()}
    if "reward" not in rows:
        return None
    steps = rows["reward"]
    for label, count in rows.items():
        if count == steps + 1 and label.startswith(("obs", "next_obs")):
            return (
                f"{label} has {count} rows, but reward has {steps}. For an episode's {count} "
                "observations, give obs[:-1] as obs and obs[1:] as next_obs, with streams=0"
            )
    if any(count != steps for count in rows.values()):
        counts = ", ".join(f"{label} has {count}" for label, count in rows.items())
        return f"each array must have a row for each step, but their lengths differ: {counts}"
    return None
