"""Action masks: which of a discrete space's actions are legal now.

A mask is flat, with a flag for each choice of each component in turn. In a run, the option
`action_mask` is their key, or `OFF`, or `AUTO` if the first reset showed none: then none may come.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastframes.harness._envs.adapters import AgentID, EnvAdapter

USUAL_KEY, OFF, AUTO = "action_mask", "off", "auto"

Mask = NDArray[np.bool_]


def choices(space: spaces.Space[Any]) -> list[int]:
    """How many each component has. A space that cannot be masked has no components."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    return space.nvec.ravel().tolist() if isinstance(space, spaces.MultiDiscrete) else []


def _components(space: spaces.Space[Any], mask: Mask) -> list[Mask]:
    return np.split(mask, np.cumsum(choices(space))[:-1])


def _given(adapter: EnvAdapter, agent: AgentID, obs: Any, key: str) -> Mask | None:
    """From the observation, the agent's own info or the common one."""
    for place in (obs, adapter.info.get(agent), adapter.info):
        if isinstance(place, Mapping) and (value := place.get(key)) is not None:
            value = value.get(agent) if isinstance(value, Mapping) else value
            return None if value is None else _flat(value, adapter.action_spaces[agent], key)
    return None


def _flat(value: Any, space: spaces.Space[Any], key: str) -> Mask:
    parts = value if isinstance(value, tuple | list) else [value]
    flags = np.concatenate([np.zeros(0), *map(np.ravel, parts)])
    if len(flags) != (size := sum(choices(space))) or not np.isin(flags, (0, 1)).all():
        raise ValueError(
            f"{key} must have a 0 or a 1 for each of the {size} choices of {space}, but is "
            f"{value!r}: mend it, or set action_mask to {OFF}"
        )
    return flags.astype(bool)


def legal(adapter: EnvAdapter, agent: AgentID, obs: Any, key: str) -> Mask | None:
    """The agent's mask, or None if `key` or its space says that it has none."""
    space = adapter.action_spaces[agent]
    if key == OFF or not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return None
    acts = obs is adapter.obs.get(agent)  # After its last step, an agent needs no action.
    if key == AUTO:
        if acts and _given(adapter, agent, obs, USUAL_KEY) is not None:
            raise _refusal(USUAL_KEY, agent, "came after the reset", "give it from the reset on")
        return None
    given = _given(adapter, agent, obs, key)
    if acts and _has_masks(adapter, agent, key, given is not None):
        if given is None:
            raise _refusal(key, agent, "is missing", "give it at every reset and step")
        if not all(component.any() for component in _components(space, given)):
            raise _refusal(key, agent, "allows no action", "allow one, or end the episode there")
        return given
    mask = np.zeros(sum(choices(space)), bool) if given is None else given
    for component in _components(space, mask):
        component |= not component.any()
    return mask


def _has_masks(adapter: EnvAdapter, agent: AgentID, key: str, given: bool) -> bool:
    """Among several agents, one may go without masks if it always does."""
    first = adapter.has_masks.setdefault(agent, given or not adapter.multi_agent)
    if given and not first:
        raise _refusal(key, agent, "came after the reset", "give it from the reset on")
    return first


def _refusal(key: str, agent: AgentID, fault: str, remedy: str) -> ValueError:
    return ValueError(f"{key} of {agent!r} {fault}: {remedy}, or set action_mask to {OFF}")


def find_key(adapter: EnvAdapter, wanted: str) -> str:
    """The key of the masks in an environment that has just been reset, or else `AUTO`."""
    key = USUAL_KEY if wanted == AUTO else wanted
    seen = [(a, obs) for a, obs in adapter.obs.items() if choices(adapter.action_spaces[a])]
    if [agent for agent, obs in seen if _given(adapter, agent, obs, key) is not None]:
        return key
    if wanted != AUTO:
        raise ValueError(
            f"action_mask is {key!r}, but after a reset no agent with Discrete or MultiDiscrete "
            "actions has that key in its observation or its info"
        )
    return AUTO


def allows(space: Any, mask: Mask, action: Any) -> bool:
    chosen = np.ravel(action - space.start)
    return all(part[index] for part, index in zip(_components(space, mask), chosen, strict=True))


def sample(space: Any, mask: Mask, rng: np.random.Generator) -> Any:
    chosen = [rng.choice(np.flatnonzero(part)) for part in _components(space, mask)]
    return _action(space, chosen)


def first(space: Any, mask: Mask) -> Any:
    return _action(space, [part.argmax() for part in _components(space, mask)])


def _action(space: Any, chosen: list[Any]) -> Any:
    return (np.reshape(chosen, space.shape) + space.start).astype(space.dtype)[()]
