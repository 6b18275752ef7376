"""From an environment's id to the function that makes it."""

import contextlib
import functools
import importlib
import os
import pkgutil
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from fastframes._extras import require
from fastframes.harness._config.values import import_module, unknown

# Ids that need no `module:`, with the package that registers them and the extra that installs it.
_PACKAGES = (
    (r"ALE/|.*NoFrameskip", "ale_py", "atari"),
    (r"mobile-(small|medium|large)-", "mobile_env", "mobile"),
    (r"mpe2?/", "mpe2", "pettingzoo"),
    (r"(atari|butterfly|classic|sisl)/", "pettingzoo", "pettingzoo"),
)


@dataclass(frozen=True)
class Registration:
    name: str
    make: Callable[..., Any]  # It takes render_mode and the environment's other keywords.
    spec: EnvSpec | None = None  # Gymnasium's.


def find(env_id: str) -> Registration:
    """`name` or `module:name`, in Gymnasium's registry, in PettingZoo's, or under that module."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # It would go to standard output.
    module, _, name = env_id.rpartition(":")
    if module:
        import_module(module)
    if name not in gymnasium.registry:
        _import_package_of(name, guess=not module)
    if spec := gymnasium.registry.get(name):
        is_mobile = str(spec.entry_point).startswith("mobile_env.")
        make = functools.partial(_make_mobile if is_mobile else gymnasium.make, spec)
        return Registration(spec.id, make, spec)
    parallel = getattr(sys.modules.get("pettingzoo"), "parallel_registry", {})
    if entry := parallel.get(re.sub(r"_v(\d+)$", r"-v\1", name).replace("mpe2/", "mpe/")):
        return Registration(entry.id, entry.make)
    if module and name.isidentifier() and (make_parallel := _parallel_env(module, name)):
        return Registration(name, make_parallel)
    raise unknown("environment", name, [*gymnasium.registry, *parallel])


def _make_mobile(spec: EnvSpec, **kwargs: Any) -> Any:
    """The id's `config` says whether there are several agents, so the user's only adds to it."""
    kwargs["config"] = spec.kwargs.get("config", {}) | kwargs.get("config", {})
    # The checker takes the dicts of agents for mistakes.
    return gymnasium.make(spec, disable_env_checker=True, **kwargs)


def _import_package_of(name: str, guess: bool) -> None:
    for pattern, package, extra in _PACKAGES:
        if re.match(pattern, name):
            require(package, extra, name)
            return
    # The name may be an old Atari id, or a slip for an id of one of these.
    for _, package, _ in _PACKAGES if guess else ():
        with contextlib.suppress(ImportError):
            importlib.import_module(package)
        if name in gymnasium.registry:
            return


def _parallel_env(module: str, name: str) -> Callable[..., Any] | None:
    """PettingZoo's custom is a module for each environment, with a function `parallel_env`."""
    package = importlib.import_module(module)
    inside = [part.name for part in pkgutil.iter_modules(getattr(package, "__path__", []))]
    versions = [part for part in inside if re.fullmatch(rf"{name}_v\d+", part)]
    if versions and name not in inside:  # Without its version, a name means the newest.
        name = max(versions, key=lambda part: int(part.rpartition("_v")[2]))
    if name in inside:
        importlib.import_module(f"{module}.{name}")
    return getattr(getattr(package, name, None), "parallel_env", None)
