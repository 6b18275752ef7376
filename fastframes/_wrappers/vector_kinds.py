"""What is known of a vector environment before it runs, from its class and what it declares."""

import itertools
from typing import Any, NamedTuple

from fastframes._wrappers.library import is_vector, layers_of, library_of, version_of


class VectorKind(NamedTuple):
    """How a vector environment resets. None stands for what only running it can show.

    Attributes:
        family: `"ale"`, `"envpool"`, `"supersuit"`, `"standard"` for the sync and async vectors of
            gym and Gymnasium, `"native"` for Gymnasium's others, or `"unknown"`.
        mode: The autoreset mode: `"NextStep"`, `"SameStep"` or `"Disabled"`.
        obeys_mask: Whether `reset` leaves alone the rows that a `reset_mask` leaves out.
    """

    family: str
    mode: str | None
    obeys_mask: bool | None


# By package and name, so that none of the libraries has to be imported.
_FAMILIES = {
    ("ale_py", "AtariVectorEnv"): "ale",
    ("envpool", "EnvPoolMixin"): "envpool",
    ("supersuit", "MarkovVectorEnv"): "supersuit",
    ("supersuit", "ConcatVecEnv"): "supersuit",
    ("supersuit", "ProcConcatVec"): "supersuit",
    ("gym", "SyncVectorEnv"): "standard",
    ("gym", "AsyncVectorEnv"): "standard",
    ("gymnasium", "SyncVectorEnv"): "standard",
    ("gymnasium", "AsyncVectorEnv"): "standard",
    ("gymnasium", "CartPoleVectorEnv"): "native",
    ("gymnasium", "FunctionalJaxVectorEnv"): "native",
}


def kind_of(envs: Any, wrapper: str) -> VectorKind:
    """Describe `envs`, or refuse it if the wrapper named `wrapper` could not follow it."""
    library, core = library_of(envs), envs.unwrapped
    version, family = version_of(library), _family_of(core)
    if not is_vector(envs):
        raise TypeError(
            f"{wrapper} needs a vector environment, but {type(envs).__name__} is a single "
            "one: use FrameStack"
        )
    if version < (0, 26):
        raise TypeError(
            f"{wrapper} needs a vector environment of Gymnasium or of gym 0.26, not of gym "
            f"{library.__version__}"
        )
    _require_steady_rows(core, family, wrapper)

    mode = _declared_mode(envs, family) if version >= (1, 0) else None
    if mode is None and family == "supersuit":
        mode = "SameStep"
    elif mode is None and family in ("standard", "native"):
        mode = "NextStep" if version >= (1, 0) else "SameStep"
    elif mode is None and family == "envpool":
        mode = "NextStep"

    obeys_mask = {"ale": True, "envpool": True, "supersuit": False}.get(family)
    if family == "standard":
        obeys_mask = version >= (1, 1)
    elif family == "native" and type(core).reset.__module__.startswith("gymnasium."):
        obeys_mask = False
    elif obeys_mask is None and mode == "Disabled":  # That mode is defined by the mask.
        obeys_mask = True
    return VectorKind(family, mode, obeys_mask)


def single_space(envs: Any, name: str) -> Any:
    """Return one environment's `"observation_space"` or `"action_space"`."""
    space = getattr(envs, f"single_{name}", None)
    if space is None and _family_of(envs.unwrapped) == "supersuit":
        return getattr(envs, name)  # SuperSuit does not batch its spaces.
    return space


def _family_of(core: Any) -> str:
    names = ((cls.__module__.partition(".")[0], cls.__name__) for cls in type(core).__mro__)
    return next((_FAMILIES[name] for name in names if name in _FAMILIES), "unknown")


def _require_steady_rows(core: Any, family: str, wrapper: str) -> None:
    config = core.config if family == "envpool" else {}
    batch_size = config.get("batch_size") or getattr(core, "batch_size", core.num_envs)
    if batch_size != core.num_envs:
        raise ValueError(
            f"{wrapper} cannot follow {type(core).__name__} with batch_size={batch_size} "
            f"and num_envs={core.num_envs}: a row is a different environment at each step. "
            'Leave batch_size out, or call add_batch with streams=info["env_id"]'
        )
    if config.get("max_num_players", 1) != 1:
        raise ValueError(
            f"{wrapper} cannot follow {type(core).__name__} with max_num_players="
            f"{config['max_num_players']}: its rows are players, not environments"
        )


def _declared_mode(envs: Any, family: str) -> str | None:
    layers = layers_of(envs)
    core, listed = layers[-1], [_in_metadata(layer) for layer in layers]
    # A wrapper that changes the mode says so in metadata of its own.
    modes = [outer for outer, inner in itertools.pairwise(listed) if outer != inner]
    # The attribute comes before the metadata because ale-py and Gymnasium 1.1 write the mode into a
    # dict that belongs to a class, where the next environment overwrites it.
    modes.append(getattr(core, "autoreset_mode", None))
    # SuperSuit's metadata is that of the game inside it.
    if family != "supersuit" and core.metadata is not library_of(envs).vector.VectorEnv.metadata:
        modes.append(listed[-1])
    mode = next((mode for mode in modes if mode is not None), None)
    if mode is None:
        return None
    name = getattr(mode, "value", mode)
    if name not in ("NextStep", "SameStep", "Disabled"):
        raise ValueError(f"autoreset_mode must be NextStep, SameStep or Disabled, not {mode!r}")
    return str(name)


def _in_metadata(layer: Any) -> Any:
    return (getattr(layer, "metadata", None) or {}).get("autoreset_mode")
