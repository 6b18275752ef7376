"""The calls of gym 0.21, which GenRL and Baselines agents make, on any environment."""

from typing import Any

from fastframes._wrappers.library import LibraryWrapper, library_of, reset_has_info, version_of


class OldApi(LibraryWrapper):
    """`seed(n)`, a `reset` that gives the observation alone, and four values from `step`."""

    _next_seed: int | None = None

    def __init__(self, env: Any) -> None:
        self._wrap(env, {})

    def seed(self, seed: int | None = None) -> Any:
        """Seed the environment. From gym 0.26 on, that takes effect at the next `reset`."""
        if version_of(library_of(self.env)) < (0, 26):
            return self.env.seed(seed)
        self._next_seed = seed
        return [seed]

    def reset(self, **kwargs: Any) -> Any:
        if self._next_seed is not None:
            kwargs.setdefault("seed", self._next_seed)
        result = self.env.reset(**kwargs)
        self._next_seed = None
        return result[0] if reset_has_info(self.env, result, kwargs) else result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        return four_values(result[0], result)


def four_values(obs: Any, result: tuple[Any, ...]) -> tuple[Any, Any, Any, Any]:
    """Return a step's result, with `obs` as its observation, as `(obs, reward, done, info)`."""
    if len(result) == 4:
        return obs, result[1], result[2], result[3]
    _, reward, terminated, truncated, info = result
    if truncated:
        info = {**info, "TimeLimit.truncated": not terminated}
    return obs, reward, terminated or truncated, info
