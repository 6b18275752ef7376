"""What the package mobile-env needs to behave as Gymnasium's interface promises.

Its `reset` does not reseed the users' movement. Its last multi-agent observation is empty, so the
final ones, from which its truncated episodes bootstrap, are read from the simulation. It sums
rewards over sets, whose order is fixed here so that a seed gives the same bits in every process.
"""

import functools
from typing import Any, cast

import gymnasium
import numpy as np

_SEEDED_PARTS = ("arrival", "channel", "scheduler", "movement", "utility")


def is_mobile(env: Any) -> bool:
    """Whether `env` is one of mobile-env's, asked without importing that package."""
    return any(
        cls.__name__ == "MComCore" and cls.__module__.startswith("mobile_env.")
        for cls in type(getattr(env, "unwrapped", None)).__mro__
    )


class Mobile(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Makes `reset(seed=n)` start the episode of `config={"seed": n}`, and ends observable."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self._core = core = cast(Any, env.unwrapped)
        # It sums floats over sets of these, in the order of their hashes: by default, addresses.
        for key, entities in (("ue_id", core.users), ("bs_id", core.stations)):
            for entity in entities.values():
                entity.__class__ = _hashed_by(entity.__class__, key)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            core, config = self._core, self._core.seeding({"seed": seed})
            core.seed, core.rng = seed, None  # Each part remakes a generator that it lacks.
            for name in _SEEDED_PARTS:
                if hasattr(part := getattr(core, name), "seed"):
                    part.seed, part.rng = config[f"{name}_params"]["seed"], None
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        core = self._core
        # The last multi-agent observation is empty, but a truncated return needs its value.
        empty = isinstance(obs, dict) and not obs
        if truncated and empty and self.observation_space is core.observation_space:
            features = core.features()
            obs = {
                user.ue_id: np.concatenate([features[user.ue_id][f] for f in core.handler.features])
                for user in core.active
            }
        return obs, reward, terminated, truncated, info


@functools.cache
def _hashed_by(cls: type, key: str) -> type:
    return type(cls.__name__, (cls,), {"__hash__": lambda self: hash(getattr(self, key))})
