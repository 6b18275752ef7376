"""What is known of a vector environment before it runs, from its class and what it declares."""

from typing import Any, NamedTuple

from fastframes._wrappers.library import is_vector, layers_of, library_of, origins, version_of
from fastframes._wrappers.modes import declared_by_wrappers, first_mode, in_metadata


class VectorKind(NamedTuple):
    """How a vector environment resets.

    Attributes:
        family: A value of `_FAMILIES`, or `"unknown"`.
        mode: `"NextStep"`, `"SameStep"` or `"Disabled"`, or None if nothing says.
        obeys: The options of `reset` that may name only some environments. Each is True if the
            vector is known to leave the others alone, and False if that has to be checked.
        keeps_finals: Whether its own same-step reset keeps final observations whole, or can be
            made to.
    """

    family: str
    mode: str | None
    obeys: dict[str, bool]
    keeps_finals: bool


_FAMILIES = {
    ("ale_py", "AtariVectorEnv"): "ale",
    ("envpool", "EnvPoolMixin"): "envpool",
    ("mani_skill", "ManiSkillVectorEnv"): "maniskill",
    ("supersuit", "MarkovVectorEnv"): "supersuit",
    ("supersuit", "ConcatVecEnv"): "supersuit",
    ("supersuit", "ProcConcatVec"): "supersuit",
    ("gym", "SyncVectorEnv"): "sync",
    ("gym", "AsyncVectorEnv"): "async",
    ("gymnasium", "SyncVectorEnv"): "sync",
    ("gymnasium", "AsyncVectorEnv"): "async",
    ("gymnasium", "CartPoleVectorEnv"): "native",
    ("gymnasium", "FunctionalJaxVectorEnv"): "native",
}


def kind_of(envs: Any, wrapper: str) -> VectorKind:
    """Describe `envs`, or refuse it if the wrapper named `wrapper` could not follow it."""
    layers = layers_of(envs)
    core, version, family = layers[-1], version_of(library_of(envs)), _family_of(layers[-1])
    _require_steady_rows(core, family, wrapper)
    own = _own_mode(core, family, version)
    mode = first_mode(*declared_by_wrappers(layers), own)
    keeps_finals = mode == own == "SameStep" and family in ("ale", "maniskill", "sync")
    return VectorKind(family, mode, _obeyed_options(core, family, version, mode), keeps_finals)


def require_vector(envs: Any, wrapper: str) -> None:
    library = library_of(envs)
    if not is_vector(envs):
        refuse_batched(envs, wrapper)
        raise TypeError(
            f"{wrapper} needs a vector environment, but {type(envs).__name__} is a single "
            "one: use FrameStack"
        )
    if version_of(library) < (0, 26):
        raise TypeError(
            f"{wrapper} needs a vector environment of Gymnasium or of gym 0.26, not of gym "
            f"{library.__version__}"
        )


def refuse_batched(env: Any, wrapper: str) -> None:
    """Refuse a simulator, such as ManiSkill's, that runs many environments in the class of one."""
    core = env.unwrapped
    if getattr(core, "num_envs", 1) != 1 and hasattr(core, "single_observation_space"):
        raise TypeError(
            f"{type(core).__name__} runs {core.num_envs} environments, but is no VectorEnv, so "
            f"{wrapper} cannot follow their resets: wrap it in one, such as ManiSkillVectorEnv"
        )


def single_space(envs: Any, name: str) -> Any:
    """Return one environment's `"observation_space"` or `"action_space"`."""
    space = getattr(envs, f"single_{name}", None)
    if space is None and _family_of(layers_of(envs)[-1]) == "supersuit":
        return getattr(envs, name)  # SuperSuit does not batch its spaces.
    return space


def _family_of(core: Any) -> str:
    names = origins(core)
    return next((family for name, family in _FAMILIES.items() if name in names), "unknown")


def _own_mode(core: Any, family: str, version: tuple[int, ...]) -> str | None:
    """Return the mode of the vector inside all wrappers."""
    # The attribute comes before the metadata because ale-py and Gymnasium 1.1 write the mode into a
    # dict that belongs to a class, where the next environment overwrites it.
    declared = [getattr(core, "autoreset_mode", None)]
    if family == "maniskill":  # Its metadata says "SameStep" in either case.
        declared.append("SameStep" if core.auto_reset else "Disabled")
    elif family not in ("supersuit", "sync", "async"):  # Theirs is that of a single environment.
        declared.append(in_metadata(core))
    if family == "envpool":
        declared.append("NextStep")
    elif family == "supersuit" or version < (1, 0):  # Before Gymnasium 1.0 there was no other mode.
        declared.append("SameStep")
    elif family in ("sync", "async", "native"):
        declared.append("NextStep")
    return first_mode(*declared)


def _obeyed_options(
    core: Any, family: str, version: tuple[int, ...], mode: str | None
) -> dict[str, bool]:
    if family == "maniskill":
        return {"env_idx": True}
    if family in ("ale", "envpool") or (family in ("sync", "async") and version >= (1, 1)):
        return {"reset_mask": True}
    if family == "unknown" or (
        family == "native" and not type(core).reset.__module__.startswith("gymnasium.")
    ):
        return {"reset_mask": mode == "Disabled", "env_idx": False}  # The mask defines that mode.
    return {}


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
