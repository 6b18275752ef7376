"""The autoreset mode that an environment or its wrappers declare."""

import itertools
from typing import Any

from fastframes._wrappers.library import library_of

HOW_TO_DECLARE = (
    'Before you wrap it, set env.unwrapped.autoreset_mode, or "autoreset_mode" in a metadata dict '
    'of its own, to "NextStep" if the step after an end resets it, "SameStep" if the ending step '
    'does and puts the last observation in info["final_obs"], or "Disabled" if only reset does'
)


def declared_by_wrappers(layers: list[Any]) -> list[Any]:
    """Return the modes of the wrappers whose metadata changes it, outermost first."""
    pairs = itertools.pairwise(map(in_metadata, layers))
    return [outer for outer, inner in pairs if outer != inner]


def in_metadata(layer: Any) -> Any:
    """Return the mode in `layer.metadata`, unless that is the dict that a whole library shares."""
    metadata, library = getattr(layer, "metadata", None) or {}, library_of(layer)
    if metadata is library.Env.metadata or metadata is library.vector.VectorEnv.metadata:
        return None
    return metadata.get("autoreset_mode")


def first_mode(*declared: Any) -> str | None:
    """Return the name of the first mode that is not None."""
    mode = next((mode for mode in declared if mode is not None), None)
    if mode is None:
        return None
    name = getattr(mode, "value", mode)
    if name not in ("NextStep", "SameStep", "Disabled"):
        raise ValueError(f"autoreset_mode must be NextStep, SameStep or Disabled, not {mode!r}")
    return str(name)
